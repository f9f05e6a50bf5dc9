//! Substitutes: the instrumented copies of kernels, each in a module of its own.
//!
//! The command makes one when a kernel is first used in a context. It shares the variables of the
//! program's module, and is given the attributes that the program's function has at each use.

use std::{
    collections::BTreeMap,
    ffi::{CString, c_int, c_uint},
    io, process,
    sync::{Arc, Mutex},
};

use crate::{
    command, gpus,
    image::Staged,
    kernels,
    load::load_own,
    memory::{self, outside_capture},
    names::Mode,
    protocol::{Answer, INVALID_VALUE, NOT_PERMITTED, Notice, Order, SUCCESS, Status},
    real::{self, Handle, checked, get, status_of},
    state::{lock, state},
    tool::{Product, tool},
};

const BINARY_VERSION: c_uint = 6;
/// The attributes that a program can set: the limit and the carve-out of shared memory, and the
/// three sizes, the portability and the scheduling of clusters.
const ATTRIBUTES: [c_uint; 7] = [8, 9, 11, 12, 13, 14, 15];

/// An image whose kernels the command instruments one by one.
pub struct Deferred {
    source: Source,
    /// By name, since several handles may stand for one kernel.
    kernels: Mutex<BTreeMap<String, Arc<Substitutes>>>,
}

/// The program's own module or library.
#[derive(Clone, Copy)]
struct Source {
    load: u64,
    owner: Handle,
    product: Product,
}

/// What runs in place of one kernel.
pub struct Substitutes {
    source: Source,
    kernel: String,
    /// By the id of a context: None where the kernel runs itself, and an error where it may not run.
    /// The lock makes other threads wait until the first has its answer.
    by_context: Mutex<BTreeMap<u64, Result<Option<Substitute>, Status>>>,
    /// The reasons for a bypass that the command has heard.
    told: Mutex<Vec<String>>,
}

struct Substitute {
    module: Handle,
    function: Handle,
    /// The program's function in the same context.
    original: Handle,
    attributes: [Option<c_int>; ATTRIBUTES.len()],
    _cubin: Staged,
}

impl Deferred {
    pub fn new(load: u64, owner: Handle, product: Product) -> Self {
        Self { source: Source { load, owner, product }, kernels: Mutex::default() }
    }

    pub fn of(&self, kernel: &str) -> Arc<Substitutes> {
        let new = || {
            let (by_context, told) = Default::default();
            Arc::new(Substitutes { source: self.source, kernel: kernel.into(), by_context, told })
        };
        lock(&self.kernels).entry(kernel.into()).or_insert_with(new).clone()
    }

    /// Unloads the substitutes of the current context. Any other may be destroyed by now, and takes
    /// its modules with it.
    pub fn unload(&self) {
        let (context, kernels) = (gpus::current_context(), lock(&self.kernels).clone());
        for kernel in kernels.values().filter(|it| !lock(&it.by_context).is_empty()) {
            if let Some(Ok(Some(it))) = lock(&kernel.by_context).remove(&gpus::context_id(context))
            {
                tool().unloading(it.module);
                let _ = real::cuModuleUnload(it.module);
            }
        }
    }
}

impl Substitutes {
    /// The function to use in place of `handle`, if there is one. `context` is asked only for the
    /// kernel of a library, which has none of its own.
    pub fn get(
        &self,
        call: &str,
        handle: Handle,
        context: impl FnOnce() -> Option<Handle>,
    ) -> Result<Option<Handle>, Status> {
        let own = state().contexts.get(&handle).copied();
        let context = own.or_else(context).filter(|&it| it != 0);
        let context = context.unwrap_or_else(gpus::current_context);
        let prepare = || {
            let function = || get(|it| real::cuKernelGetFunction(it, handle));
            // Where the driver has no function for it, the program's call fails by itself.
            let Ok(original) = own.map_or_else(function, |_| Ok(handle)) else {
                return self.bypass("the driver gave no function for it").map(|()| None);
            };
            // If the command is gone, the original may still run: it was judged at load.
            self.converse(call, original).unwrap_or_else(|_| permit_original().map(|()| None))
        };
        let mut by_context = lock(&self.by_context);
        let known = by_context
            .entry(gpus::context_id(context))
            .or_insert_with(|| gpus::within(context, || outside_capture(prepare)));
        let substitute = known.as_mut().map_err(|status| *status)?;
        Ok(substitute.as_mut().map(Substitute::with_attributes_of_original))
    }

    /// Tells the command that the kernel is to run as it came. Fails where it may not.
    pub fn bypass(&self, reason: &str) -> Result<(), Status> {
        permit_original()?;
        let mut told = lock(&self.told);
        if !told.iter().any(|it| it == reason) {
            told.push(reason.into());
            let (load, kernel) = (self.source.load, self.kernel.clone());
            command::tell(&Notice::Bypass { load, kernel, reason: reason.into() });
        }
        Ok(())
    }

    fn converse(
        &self,
        call: &str,
        original: Handle,
    ) -> io::Result<Result<Option<Substitute>, Status>> {
        let Source { load, owner, product } = self.source;
        let sm = get(|it| real::cuFuncGetAttribute(it, BINARY_VERSION, original)).ok();
        let (pid, kernel, sm) = (process::id(), self.kernel.clone(), sm.map(|it| it as u16));
        let mut channel =
            command::call(&Notice::Prepare { pid, call: call.into(), load, kernel, sm })?;
        let mut substitute = None;
        loop {
            let answer = match channel.receive()? {
                Order::Done { status } => return Ok(checked(status).map(|()| substitute)),
                Order::Locate { variables } => {
                    let address = |name: &String| Some(product.variable(owner, name)?.0);
                    Answer::Addresses { addresses: variables.iter().map(address).collect() }
                }
                Order::Substitute { cubin, variables } => {
                    let loaded = self.load(cubin.into_owned(), variables, original);
                    Answer::Status { status: status_of(loaded.map(|it| substitute = Some(it))) }
                }
                order => memory::obey(&order)?,
            };
            channel.send(&answer)?;
        }
    }

    fn load(
        &self,
        cubin: Vec<u8>,
        variables: Vec<String>,
        original: Handle,
    ) -> Result<Substitute, Status> {
        let name = CString::new(&*self.kernel).or(Err(INVALID_VALUE))?;
        let cubin = Staged::new(cubin, false);
        let module = load_own(&cubin)?;
        // SAFETY: the name is a C string.
        let function = get(|it| unsafe { real::cuModuleGetFunction(it, module, name.as_ptr()) })
            .inspect_err(|_| _ = real::cuModuleUnload(module))?;
        kernels::substituted(function, self.source.load);
        tool().loaded(module, Product::Module, variables);
        let attributes = ATTRIBUTES.map(|which| attribute(function, which));
        Ok(Substitute { module, function, original, attributes, _cubin: cubin })
    }
}

impl Substitute {
    /// Copies the attributes that the program has changed, and returns the substitute's function.
    /// Reading them takes nanoseconds, and spares a hook on each call that sets one. If one that matters
    /// cannot be copied, the launch fails and is reported as a bypass.
    fn with_attributes_of_original(&mut self) -> Handle {
        for (which, own) in ATTRIBUTES.into_iter().zip(&mut self.attributes) {
            if let Some(value) = attribute(self.original, which).filter(|&it| Some(it) != *own)
                && real::cuFuncSetAttribute(self.function, which, value).is_ok()
            {
                *own = Some(value);
            }
        }
        self.function
    }
}

fn attribute(function: Handle, which: c_uint) -> Option<c_int> {
    get(|it| real::cuFuncGetAttribute(it, which, function)).ok()
}

/// Fails where no kernel may run without its passes.
pub fn permit_original() -> Result<(), Status> {
    checked(if command::settings().mode == Mode::Enforce { NOT_PERMITTED } else { SUCCESS })
}

/// Makes a call that asks how many blocks of `function` fit. A program may size a grid by the
/// answer, all of whose blocks must then be resident, so the answer is that for the substitute.
pub fn ask_occupancy(call: &str, function: Handle, forward: impl Fn(Handle) -> Status) -> Status {
    let substitutes = state().kernels.get(&function).and_then(|it| it.substitutes.clone());
    let substitute = substitutes.and_then(|it| it.get(call, function, || None).ok()?);
    forward(substitute.unwrap_or(function))
}
