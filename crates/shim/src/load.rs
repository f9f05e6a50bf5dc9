//! Carries out a load call as the command orders.

use std::{
    cell::Cell,
    env,
    ffi::{CStr, OsStr, c_char},
    fs::File,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
    process,
};

use crate::{
    command,
    compile::{JitOptions, compile},
    gpus,
    image::{Given, Staged},
    kernels::{self, Image},
    memory,
    protocol::{
        Answer, INVALID_VALUE, LONGEST_FIELD, NOT_PERMITTED, Notice, Order, SUCCESS, Status,
    },
    real::{self, Handle, get},
    state::outermost,
    substitute::Deferred,
    tool::{Product, tool},
};

const FILE_NOT_FOUND: Status = 301;

thread_local!(static LOADING: Cell<bool> = const { Cell::new(false) });

/// Loads a module of our own, which no hook is to take for the program's.
pub fn load_own(cubin: &Staged) -> Result<Handle, Status> {
    // SAFETY: it is a whole image.
    let load = || get(|it| unsafe { real::cuModuleLoadData(it, cubin.as_ptr()) });
    outermost(&LOADING, load, load)
}

/// Where the program keeps the image.
#[derive(Clone, Copy)]
pub enum Source {
    Memory(*const u8),
    File(*const c_char),
}

/// One call of the program's.
pub struct Load<'a> {
    pub call: &'static str,
    pub product: Product,
    pub result: *mut Handle,
    pub source: Source,
    pub options: JitOptions,
    /// Makes the call as the program did.
    pub forward: &'a dyn Fn() -> Status,
    /// Makes the call with another image and other options.
    pub replace: &'a dyn Fn(*const u8, JitOptions) -> Status,
}

impl Load<'_> {
    /// # Safety
    /// The pointers are as the driver's call asks.
    pub unsafe fn run(&self) -> Status {
        // SAFETY: passed on.
        outermost(&LOADING, || unsafe { self.read_and_submit() }, self.forward)
    }

    unsafe fn read_and_submit(&self) -> Status {
        match self.source {
            Source::Memory(start) if start.is_null() => (self.forward)(),
            Source::File(path) if path.is_null() => (self.forward)(),
            _ if self.result.is_null() => self.unjudged(INVALID_VALUE),
            // SAFETY: the image stays in place during the call.
            Source::Memory(start) => unsafe { self.submit(Given::at(start).as_ref(), None) },
            Source::File(path) => {
                // SAFETY: the path is a C string.
                let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
                let mut bytes = Vec::new();
                let read = |file: File| file.take(LONGEST_FIELD + 1).read_to_end(&mut bytes);
                let Ok(size) = File::open(path).and_then(read) else {
                    return self.unjudged(FILE_NOT_FOUND);
                };
                let given = (size as u64 <= LONGEST_FIELD).then(|| Given::bare(&bytes));
                // SAFETY: passed on.
                unsafe { self.submit(given.as_ref(), Some(path)) }
            }
        }
    }

    /// The outcome where the command cannot be asked.
    fn unjudged(&self, refusal: Status) -> Status {
        if command::settings().mode.enforces() { refusal } else { (self.forward)() }
    }

    unsafe fn submit(&self, given: Option<&Given>, path: Option<&Path>) -> Status {
        let current = gpus::current().filter(|_| self.product == Product::Module);
        let devices = current.map_or_else(gpus::all, |device| vec![device]);
        let is_set = |name| env::var_os(name).is_some_and(|value| value == "1");
        let notice = Notice::Load {
            pid: process::id(),
            call: self.call.into(),
            gpus: devices.into_iter().map(gpus::sm).collect::<Option<_>>().unwrap_or_default(),
            forces_ptx: is_set("CUDA_FORCE_PTX_JIT") || is_set("CUDA_FORCE_JIT"),
            // SAFETY: the options are this call's.
            prefers_ptx: unsafe { self.options.prefer_ptx() },
            has_prelinked: given.is_some_and(|given| !given.prelinked.is_empty()),
            path: path.map(|path| path.to_string_lossy().into_owned()),
            image: given.map(|given| given.bytes.into()),
        };
        let mut loaded = None;
        // SAFETY: passed on.
        let outcome = unsafe { self.converse(&notice, given, &mut loaded) };
        outcome.ok().or(loaded).unwrap_or_else(|| self.unjudged(NOT_PERMITTED))
    }

    /// Obeys the command. `loaded` keeps the driver's result, should the command then vanish.
    unsafe fn converse(
        &self,
        notice: &Notice,
        given: Option<&Given>,
        loaded: &mut Option<Status>,
    ) -> io::Result<Status> {
        let mut channel = command::call(notice)?;
        let (mut compiled, mut linker_outputs) = (false, None);
        loop {
            let answer = match channel.receive()? {
                Order::Done { status } => {
                    // SAFETY: the options are this call's.
                    linker_outputs.inspect(|outputs| unsafe { self.options.write_back(outputs) });
                    return Ok(status);
                }
                Order::Compile { gpu, input } => {
                    let given = given.ok_or(io::ErrorKind::InvalidData)?;
                    // SAFETY: the options are this call's.
                    let (cubin, outputs) = unsafe { compile(gpu, &input, given, self.options) };
                    linker_outputs = Some(outputs);
                    compiled |= cubin.is_ok();
                    Answer::from(cubin)
                }
                Order::Load { load, image, flagged, blocked, variables, defers } => {
                    let wrapped = given.is_some_and(|given| given.wrapped);
                    let staged = image.map(|bytes| Staged::new(bytes.into_owned(), wrapped));
                    // Any other load gets all the options, and writes the outputs itself.
                    linker_outputs = linker_outputs.filter(|_| compiled && staged.is_some());
                    let image = Image { load, flagged, blocked, staged, deferred: None };
                    // SAFETY: passed on.
                    let status = unsafe { self.load(image, variables, compiled, defers) };
                    *loaded = Some(status);
                    Answer::Status { status }
                }
                order => memory::obey(&order)?,
            };
            channel.send(&answer)?;
        }
    }

    unsafe fn load(
        &self,
        image: Image,
        variables: Vec<String>,
        compiled: bool,
        defers: bool,
    ) -> Status {
        let status = match &image.staged {
            None => (self.forward)(),
            Some(staged) if compiled => {
                // SAFETY: the options are this call's.
                let mut remaining = unsafe { self.options.for_compiled_code() };
                (self.replace)(staged.as_ptr(), remaining.as_options())
            }
            Some(staged) => (self.replace)(staged.as_ptr(), self.options),
        };
        if status == SUCCESS {
            // SAFETY: the pointer is not null, and the driver has just written through it.
            let owner = unsafe { *self.result };
            let deferred = defers.then(|| Deferred::new(image.load, owner, self.product));
            kernels::loaded(owner, self.product, Image { deferred, ..image });
            tool().loaded(owner, self.product, variables);
        }
        status
    }
}
