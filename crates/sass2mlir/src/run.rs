//! Executes a kernel on the CPU.

mod argument;
mod array;
mod kernel;
mod tools;

use std::{collections::BTreeSet, path::PathBuf};

use sass_common::{Sm, counted, demangle, printable};
use sass_cubin::{Cubin, Function, Parameter};
use sass_emulator::{Device, Fault, Host, Launch, Module, Statistics};
use sass_inspect::{Multiprocessor, Resources};
use sass_link::{Records, Report};

use self::{argument::Output, kernel::Candidates};
pub use self::{
    argument::{Argument, Memory, Number, Start},
    array::Shape,
};
use crate::{
    Inputs, Result, Session, Status,
    error::At,
    inputs::{self, OpenCubin},
};

/// Which kernel runs, and how.
#[derive(Clone, Debug)]
pub struct Options {
    /// A glob of its mangled or demangled name. Without one, there must be only one kernel.
    pub function: Option<String>,
    /// Its sizes and limits. Its `arguments` are replaced by those below.
    pub launch: Launch,
    /// One for each parameter, in order.
    pub arguments: Vec<Argument>,
    /// The file for the records of the tools that `call` has linked in.
    pub records: Option<PathBuf>,
}

/// Why a kernel could not be launched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message says what it is")]
pub enum Error {
    #[error("it holds no kernel")]
    NoKernel,
    #[error("no kernel matches --fn {}{}", printable(glob), kernel::hint(glob, kernels))]
    NoMatch { glob: String, kernels: BTreeSet<String> },
    #[error("name one of these kernels with --fn:{}", kernel::list(.0))]
    SeveralMatches(BTreeSet<String>),
    #[error("{} and {} hold different kernels of that name; `sass2mlir extract` takes them apart", printable(.0), printable(.1))]
    Namesakes(String, String),
    /// `given` has the bytes of each argument.
    #[error("{kernel} takes {}", layout(parameters, given))]
    Arguments { kernel: String, parameters: Vec<Parameter>, given: Vec<Vec<u8>> },
    /// Why a file cannot be a buffer.
    #[error("{0}")]
    Buffer(String),
    #[error("this number does not fit a parameter of {}", counted(*size, "byte"))]
    Misfit { size: usize },
    #[error("a number in a structure needs a type, such as a 32-bit integer")]
    UnsizedField,
    #[error("it would have {bytes} bytes of shared memory, and a block on {sm} has at most {most}")]
    SharedMemory { bytes: u64, sm: Sm, most: u64 },
    #[error("two outputs would be saved there")]
    SameOutput,
    #[error("a buffer is gone")]
    BufferGone,
    #[error(transparent)]
    Refused(sass_emulator::Error),
    #[error(transparent)]
    Tool(#[from] sass_link::Error),
}

/// A launch that is over.
pub struct Outcome {
    /// The kernel's signature and target.
    pub kernel: String,
    /// How it ended.
    pub ending: Ending,
    /// What the tools that `call` has linked in have left.
    pub tools: Report,
    /// Whether a part of the inputs was damaged, which the session's observer has heard of.
    pub has_damaged_input: bool,
    device: Device,
    outputs: Vec<Output>,
}

/// How a launch ended.
#[derive(Debug)]
pub enum Ending {
    /// Every thread ran to its end.
    Completed(Statistics),
    /// A thread could not go on.
    Fault(Box<Fault>),
    /// Nothing ran, since the cubin needs this, which we do not understand.
    Unsupported(String),
}

impl Outcome {
    /// Writes each buffer that has a file to be saved as, or that came from [`Memory`].
    pub fn save(&self) -> Result<()> {
        self.outputs.iter().try_for_each(|output| output.save(&self.device))
    }
}

/// Launches one kernel of `inputs`. `host` gets what it prints, and the trace.
pub fn run(
    session: &Session,
    inputs: &Inputs,
    options: &Options,
    host: &dyn Host,
) -> Result<Outcome> {
    let globs = inputs::function_globs(options.function.as_slice())?;
    let (find, mut candidates) =
        (|open: OpenCubin| Ok(kernel::find(open, &globs)), Candidates::default());
    let status = inputs.map_cubins(session, find, |found| {
        candidates.add(found);
        Ok(())
    })?;
    let chosen =
        candidates.choose(options.function.as_deref()).at(inputs::describe(&inputs.paths))?;
    let cubin = Cubin::parse(&chosen.cubin)?;
    let function = cubin.function(chosen.index).expect("it was found in these bytes");

    require_shared_memory(function, options.launch.shared_memory).at(printable(function.name()))?;

    let (mut device, mut launch) = (Device::default(), options.launch.clone());
    let outputs;
    (launch.arguments, outputs) =
        argument::bind(&options.arguments, &function.parameters(), &mut device, session)?;
    argument::ensure_writable(&outputs, options.records.as_deref())?;
    let create = |path: &PathBuf| Records::create(path).at(path.display());
    let records = options.records.as_ref().map(create).transpose()?.unwrap_or_default();
    let mut results = tools::load(&cubin, &mut device, records).map_err(Error::Tool)?;
    let module = Module::load(&cubin, session.catalog.table(cubin.sm())?, &mut device);
    let kernel = format!("{} ({})", printable(&demangle(function.name())), cubin.sm());
    let ending = match module.and_then(|it| it.launch(function, &launch, &mut device, host)) {
        Ok(statistics) => Ending::Completed(statistics),
        Err(sass_emulator::Error::Fault(fault)) => Ending::Fault(fault),
        Err(sass_emulator::Error::Unsupported(why)) => Ending::Unsupported(why),
        Err(sass_emulator::Error::Arguments(parameters)) => {
            return Err(Error::Arguments { kernel, parameters, given: launch.arguments }.into());
        }
        Err(other) => return Err(Error::Refused(other)).at(kernel),
    };
    let tools = results.finish(|address, size| Some(device.contents(address)?.get(..size)?.into()));
    let has_damaged_input = status == Status::Failed;
    Ok(Outcome { kernel, ending, tools, has_damaged_input, device, outputs })
}

/// Fails where the GPU would refuse the launch, though the emulator has room for it.
fn require_shared_memory(kernel: Function, dynamic: u32) -> Result<(), Error> {
    let (sm, launch) = (kernel.cubin().sm(), Default::default());
    let demand = Resources::of(kernel, None).demand(launch);
    let Some((demand, limits)) = demand.zip(Multiprocessor::of(sm)) else { return Ok(()) };
    let bytes = demand.shared.saturating_add(dynamic.into());
    let most = (limits.shared_kib << 10) - limits.shared_reserved;
    if bytes > most { Err(Error::SharedMemory { bytes, sm, most }) } else { Ok(()) }
}

/// Each parameter, beside what was given for it and what would fit.
fn layout(parameters: &[Parameter], given: &[Vec<u8>]) -> String {
    let mut text = format!(
        "{}, and {} given",
        counted(parameters.len(), "parameter"),
        match given.len() {
            1 => "1 --arg was".into(),
            count => format!("{count} --arg were"),
        }
    );
    for (nth, parameter) in parameters.iter().enumerate() {
        let size = parameter.size as usize;
        let given = match given.get(nth).map(Vec::len) {
            Some(len) if len == size => String::new(),
            Some(len) => format!("; the argument has {len}"),
            None => "; it has no argument".into(),
        };
        let (offset, bytes) = (parameter.offset - parameters[0].offset, counted(size, "byte"));
        text += &format!(
            "\n  {}: {bytes} at offset {offset}, as {}{given}",
            nth + 1,
            argument::that_fit(size)
        );
    }
    text
}
