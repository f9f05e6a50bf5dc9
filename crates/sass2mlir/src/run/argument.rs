//! The values of `--arg`, and the buffers that they stand for.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use sass_common::{ensure_replaceable, printable, write_atomically};
use sass_emulator::Device;

use super::{
    Error,
    array::{self, Scalar, Shape},
};
use crate::{Result, Session, error::At};

/// What is passed for one parameter. It parses from the text that `--arg` takes.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields' names say it")]
pub enum Argument {
    /// A value.
    Bytes { bytes: Vec<u8>, alignment: usize },
    /// The address of a new buffer.
    Buffer { start: Start, saved_as: Option<PathBuf> },
    /// Fields, each aligned as in C.
    Structure(Vec<Argument>),
}

/// What a buffer starts out with.
#[derive(Clone, Debug)]
pub enum Start {
    /// The bytes of a file, or its array if it is a `.npy` file.
    File(PathBuf),
    /// Zeros.
    Zeros(Shape),
}

/// A buffer that is saved after the launch.
pub struct Output {
    path: PathBuf,
    address: u64,
    npy_header: Vec<u8>,
}

impl FromStr for Argument {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(fields) = text.strip_prefix('{').and_then(|it| it.strip_suffix('}')) {
            return fields
                .split(',')
                .map(|field| field.trim().parse())
                .collect::<Result<_, _>>()
                .map(Self::Structure);
        }
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        let buffer = |start, saved_as: Option<&str>| Self::Buffer {
            start,
            saved_as: saved_as.map(PathBuf::from),
        };
        let pair = |form| {
            rest.split_once(':').filter(|(_, file)| !file.is_empty()).ok_or(format!("write {form}"))
        };
        match kind {
            "null" if rest.is_empty() => Ok(Self::Bytes { bytes: vec![0; 8], alignment: 8 }),
            "in" if !rest.is_empty() => Ok(buffer(Start::File(rest.into()), None)),
            "zeros" => Ok(buffer(Start::Zeros(rest.parse()?), None)),
            "out" => pair("out:SIZE:FILE")
                .and_then(|(size, file)| Ok(buffer(Start::Zeros(size.parse()?), Some(file)))),
            "inout" => pair("inout:FILE:COPY, since an input is never changed")
                .map(|(file, copy)| buffer(Start::File(file.into()), Some(copy))),
            "bytes" => match hex::decode(rest) {
                Ok(bytes) => Ok(Self::Bytes { bytes, alignment: 1 }),
                Err(_) => Err("write two hexadecimal digits for each byte".into()),
            },
            _ => {
                let scalar = Scalar::named(kind)
                    .ok_or("write such as in:FILE, out:SIZE:FILE or i32:7; --help has all")?;
                let bytes = scalar
                    .bytes(rest)
                    .ok_or_else(|| format!("`{}` is no {kind}", printable(rest)))?;
                Ok(Self::Bytes { alignment: bytes.len(), bytes })
            }
        }
    }
}

/// The kinds of argument that have so many bytes.
pub fn that_fit(size: usize) -> String {
    let pointers = (size == 8).then_some("a buffer");
    let names = Vec::from_iter(pointers.into_iter().chain(Scalar::names_of_size(size)));
    if names.is_empty() { "bytes:HEX or {FIELD,…}".into() } else { names.join(", ") }
}

/// Puts the buffers in `device`. Returns the bytes of each argument, and what to save afterwards.
pub fn bind(
    arguments: &[Argument],
    device: &mut Device,
    session: &Session,
) -> Result<(Vec<Vec<u8>>, Vec<Output>)> {
    let (mut bound, mut outputs) = (Vec::new(), Vec::<Output>::new());
    for (nth, argument) in arguments.iter().enumerate() {
        bound.push(argument.bind(nth + 1, device, &mut outputs, session)?.0);
    }
    for (nth, Output { path, .. }) in outputs.iter().enumerate() {
        ensure_replaceable(path).at(named(path))?;
        let is_repeated = outputs[..nth].iter().any(|earlier| earlier.path == *path);
        if is_repeated && !sass_common::is_stream(path) {
            return Err(Error::SameOutput).at(named(path));
        }
    }
    Ok((bound, outputs))
}

impl Argument {
    /// Its bytes and its alignment.
    fn bind(
        &self,
        number: usize,
        device: &mut Device,
        outputs: &mut Vec<Output>,
        session: &Session,
    ) -> Result<(Vec<u8>, usize)> {
        match self {
            Self::Bytes { bytes, alignment } => Ok((bytes.clone(), *alignment)),
            Self::Buffer { start, saved_as } => {
                let name = |path: Option<&PathBuf>| match path {
                    Some(path) => format!("argument {number} ({})", named(path)),
                    None => format!("argument {number}"),
                };
                let (address, npy_header) = match start {
                    Start::Zeros(shape) => (
                        device.allocate_zeroed(name(saved_as.as_ref()), shape.bytes),
                        shape.npy_header(),
                    ),
                    Start::File(path) => {
                        session.protect(path);
                        let (bytes, header) = array::read(path).at(named(path))?;
                        (device.allocate(name(Some(path)), &bytes), header)
                    }
                };
                outputs.extend(saved_as.clone().map(|path| Output { path, address, npy_header }));
                Ok((address.to_le_bytes().into(), size_of::<u64>()))
            }
            Self::Structure(fields) => {
                let (mut whole, mut strictest) = (Vec::new(), 1);
                for field in fields {
                    let (bytes, alignment) = field.bind(number, device, outputs, session)?;
                    whole.resize(whole.len().next_multiple_of(alignment), 0);
                    whole.extend(bytes);
                    strictest = alignment.max(strictest);
                }
                whole.resize(whole.len().next_multiple_of(strictest), 0);
                Ok((whole, strictest))
            }
        }
    }
}

impl Output {
    pub fn save(&self, device: &Device) -> Result<()> {
        let mut bytes = device.contents(self.address).ok_or(Error::BufferGone)?;
        if array::is_npy(&self.path) {
            bytes.splice(..0, self.npy_header.iter().copied());
        }
        write_atomically(&self.path, &bytes).at(named(&self.path))
    }
}

fn named(path: &Path) -> String {
    printable(&path.to_string_lossy()).into()
}
