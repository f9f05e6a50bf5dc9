//! The values of `--arg`, and the buffers that they stand for.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    str::FromStr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use sass_common::{ensure_replaceable, folder_of, is_stream, printable, write_atomically};
use sass_cubin::Parameter;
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
    /// A number that takes the size of its parameter. A cubin does not tell the type.
    Number(Number),
    /// The address of a buffer that the caller holds. The same one may be passed several times.
    Memory(Memory),
    /// The address of a new buffer.
    Buffer { start: Start, saved_as: Option<PathBuf> },
    /// Fields, each aligned as in C.
    Structure(Vec<Argument>),
}

/// A number of no particular size.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// Signed or unsigned, as it fits.
    Integer(i128),
    /// Of single or double precision.
    Float(f64),
}

/// A buffer in the caller's memory. Saving a launch's outcome puts its new contents here.
#[derive(Clone, Debug)]
pub struct Memory(Arc<Mutex<Vec<u8>>>);

impl Memory {
    /// One that starts out with `bytes`.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(Arc::new(bytes.into()))
    }

    /// Its contents.
    pub fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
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
    address: u64,
    destination: Destination,
}

enum Destination {
    File { path: PathBuf, npy_header: Vec<u8> },
    Memory(Memory),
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
    parameters: &[Parameter],
    device: &mut Device,
    session: &Session,
) -> Result<(Vec<Vec<u8>>, Vec<Output>)> {
    let (mut bound, mut outputs) = (Vec::new(), Vec::<Output>::new());
    for (nth, argument) in arguments.iter().enumerate() {
        bound.push(match argument {
            // With no parameter for it, the launch will say that there are too many arguments.
            Argument::Number(number) => {
                parameters.get(nth).map_or(Ok(Vec::new()), |parameter| {
                    number.bytes(parameter.size as usize).at(format!("argument {}", nth + 1))
                })?
            }
            _ => argument.bind(nth + 1, device, &mut outputs, session)?.0,
        });
    }
    Ok((bound, outputs))
}

/// Fails if a file for `outputs` or for `records` may not be written, or is named twice.
pub fn ensure_writable(outputs: &[Output], records: Option<&Path>) -> Result<()> {
    let mut seen = HashSet::new();
    for path in outputs.iter().filter_map(Output::path).chain(records) {
        ensure_replaceable(path).at(named(path))?;
        // The file need not exist yet, but its folder does.
        let in_folder = |folder: PathBuf| folder.join(path.file_name().unwrap_or_default());
        let real = path.canonicalize().or_else(|_| folder_of(path).canonicalize().map(in_folder));
        if !is_stream(path) && !seen.insert(real.at(named(path))?) {
            return Err(Error::SameOutput).at(named(path));
        }
    }
    Ok(())
}

impl Number {
    fn bytes(self, size: usize) -> Result<Vec<u8>, Error> {
        let bytes = match (self, size) {
            (Self::Integer(number), 1 | 2 | 4 | 8) => {
                let fit = |scalar: Scalar| scalar.bytes(&number.to_string());
                fit(Scalar::Signed(size)).or_else(|| fit(Scalar::Unsigned(size)))
            }
            (Self::Float(number), 4) => Some((number as f32).to_le_bytes().into()),
            (Self::Float(number), 8) => Some(number.to_le_bytes().into()),
            _ => None,
        };
        bytes.ok_or(Error::Misfit { size })
    }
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
            Self::Number(_) => Err(Error::UnsizedField).at(format!("argument {number}")),
            Self::Memory(memory) => {
                let known = outputs.iter().find(|output| output.is_for(memory));
                let address = known.map(|output| output.address).unwrap_or_else(|| {
                    let address = device.allocate(format!("argument {number}"), &memory.bytes());
                    outputs
                        .push(Output { address, destination: Destination::Memory(memory.clone()) });
                    address
                });
                Ok((address.to_le_bytes().into(), size_of::<u64>()))
            }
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
                let file = saved_as.clone().map(|path| Destination::File { path, npy_header });
                outputs.extend(file.map(|destination| Output { address, destination }));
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
        match &self.destination {
            Destination::Memory(memory) => *memory.bytes() = bytes,
            Destination::File { path, npy_header } => {
                if array::is_npy(path) {
                    bytes.splice(..0, npy_header.iter().copied());
                }
                write_atomically(path, &bytes).at(named(path))?;
            }
        }
        Ok(())
    }

    fn path(&self) -> Option<&Path> {
        match &self.destination {
            Destination::File { path, .. } => Some(path),
            Destination::Memory(_) => None,
        }
    }

    fn is_for(&self, memory: &Memory) -> bool {
        matches!(&self.destination, Destination::Memory(own) if Arc::ptr_eq(&own.0, &memory.0))
    }
}

fn named(path: &Path) -> String {
    printable(&path.to_string_lossy()).into()
}
