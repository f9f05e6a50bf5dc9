//! How values cross the socket: integers little-endian, and sequences after their length.

use std::{
    borrow::Cow,
    io::{self, Read, Write},
};

/// A length is only a claim until its bytes arrive, so no more than this is set aside for it.
const TRUSTED_LENGTH: u64 = 1 << 28;

/// No field is longer, which bounds what one message can make its reader hold.
pub const LONGEST_FIELD: u64 = 1 << 32;

/// No list has more items.
const LONGEST_LIST: u64 = 1 << 20;

/// A value that can cross the socket.
pub trait Wire: Sized {
    /// Writes the value.
    fn write_to(&self, to: &mut impl Write) -> io::Result<()>;
    /// Reads a value.
    fn read_from(from: &mut impl Read) -> io::Result<Self>;
}

pub fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a malformed message")
}

fn take_length(from: &mut impl Read, limit: u64) -> io::Result<u64> {
    Some(u64::read_from(from)?).filter(|&length| length <= limit).ok_or_else(malformed)
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Wire for $integer {
            fn write_to(&self, to: &mut impl Write) -> io::Result<()> {
                to.write_all(&self.to_le_bytes())
            }

            fn read_from(from: &mut impl Read) -> io::Result<Self> {
                let mut bytes = [0; size_of::<Self>()];
                from.read_exact(&mut bytes)?;
                Ok(Self::from_le_bytes(bytes))
            }
        }
    )*};
}
integers!(u8, u16, u32, u64);

impl Wire for bool {
    fn write_to(&self, to: &mut impl Write) -> io::Result<()> {
        u8::from(*self).write_to(to)
    }

    fn read_from(from: &mut impl Read) -> io::Result<Self> {
        u8::read_from(from)?.try_into().map_err(|_| malformed())
    }
}

impl Wire for Cow<'_, [u8]> {
    fn write_to(&self, to: &mut impl Write) -> io::Result<()> {
        (self.len() as u64).write_to(to)?;
        to.write_all(self)
    }

    fn read_from(from: &mut impl Read) -> io::Result<Self> {
        let length = take_length(from, LONGEST_FIELD)?;
        // The spare room lets the shim end an image with zeros without moving it.
        let mut bytes = Vec::with_capacity(length.min(TRUSTED_LENGTH) as usize + 64);
        if from.take(length).read_to_end(&mut bytes)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes.into())
    }
}

impl Wire for String {
    fn write_to(&self, to: &mut impl Write) -> io::Result<()> {
        Cow::from(self.as_bytes()).write_to(to)
    }

    fn read_from(from: &mut impl Read) -> io::Result<Self> {
        Self::from_utf8(Cow::read_from(from)?.into_owned()).map_err(|_| malformed())
    }
}

impl<T: Wire> Wire for Option<T> {
    fn write_to(&self, to: &mut impl Write) -> io::Result<()> {
        self.is_some().write_to(to)?;
        self.iter().try_for_each(|value| value.write_to(to))
    }

    fn read_from(from: &mut impl Read) -> io::Result<Self> {
        bool::read_from(from)?.then(|| T::read_from(from)).transpose()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn write_to(&self, to: &mut impl Write) -> io::Result<()> {
        (self.len() as u64).write_to(to)?;
        self.iter().try_for_each(|item| item.write_to(to))
    }

    fn read_from(from: &mut impl Read) -> io::Result<Self> {
        (0..take_length(from, LONGEST_LIST)?).map(|_| T::read_from(from)).collect()
    }
}

/// Defines an enum whose variants cross the socket as a tag and then their fields in order.
macro_rules! message {
    (
        $(#[$meta:meta])*
        pub enum $name:ident $(<$life:lifetime>)? {$(
            $(#[$variant_meta:meta])*
            $variant:ident $({$($(#[$field_meta:meta])* $field:ident: $type:ty,)*})? = $tag:literal,
        )*}
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum $name $(<$life>)? {$(
            $(#[$variant_meta])*
            $variant $({$($(#[$field_meta])* $field: $type,)*})?,
        )*}

        impl $(<$life>)? $crate::wire::Wire for $name $(<$life>)? {
            fn write_to(&self, to: &mut impl std::io::Write) -> std::io::Result<()> {
                match self {$(
                    Self::$variant $({$($field,)*})? => {
                        u8::write_to(&$tag, to)?;
                        $($($field.write_to(to)?;)*)?
                    }
                )*}
                Ok(())
            }

            fn read_from(from: &mut impl std::io::Read) -> std::io::Result<Self> {
                match u8::read_from(from)? {
                    $($tag => Ok(Self::$variant $({$($field: <$type>::read_from(from)?,)*})?),)*
                    _ => Err($crate::wire::malformed()),
                }
            }
        }
    };
}
pub(crate) use message;
