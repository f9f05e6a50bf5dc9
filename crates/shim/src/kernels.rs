//! Traces the handles that get launched back to the loads that brought them.

use std::{
    ffi::c_char,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use crate::{
    command, gpus,
    image::Staged,
    names::Mode,
    protocol::{SUCCESS, Status},
    real::{self, Handle, get},
    state::{State, state},
    substitute::{Deferred, Substitutes},
    tool::Product,
};

/// A loaded image.
pub struct Image {
    pub load: u64,
    pub flagged: Vec<String>,
    pub blocked: Vec<String>,
    /// The driver may read an image again until it is unloaded.
    pub staged: Option<Staged>,
    /// Where its kernels may get substitutes.
    pub deferred: Option<Deferred>,
}

/// Something that can be launched.
pub struct Kernel {
    /// None for a blind spot.
    pub load: Option<u64>,
    pub name: Option<String>,
    pub blocked: bool,
    pub substitutes: Option<Arc<Substitutes>>,
    /// Whether it is neither flagged nor blocked, so that only its first launch is told to the command.
    ordinary: bool,
    /// Whether that first launch has been told.
    quiet: AtomicBool,
}

impl Kernel {
    fn new(image: &Image, name: String) -> Self {
        let blocked = image.blocked.contains(&name);
        let ordinary = !blocked && !image.flagged.contains(&name);
        let substitutes = image.deferred.as_ref().filter(|_| !blocked).map(|it| it.of(&name));
        let (load, name) = (Some(image.load), Some(name));
        Self { load, name, blocked, substitutes, ordinary, quiet: false.into() }
    }

    /// One whose code was loaded by a way that we do not see.
    pub fn unjudged(name: Option<String>) -> Arc<Self> {
        let blocked = command::settings().mode == Mode::Enforce;
        Arc::new(Self {
            load: None,
            name,
            blocked,
            substitutes: None,
            ordinary: false,
            quiet: false.into(),
        })
    }

    pub fn is_quiet(&self) -> bool {
        self.quiet.load(Relaxed)
    }

    /// Whether a launch can go straight to the driver.
    fn is_plain(&self) -> bool {
        self.is_quiet() && self.substitutes.is_none()
    }

    pub fn note_launch(&self) {
        self.quiet.store(self.ordinary, Relaxed);
    }
}

/// Which of the driver's two kinds of launchable handle.
#[derive(Clone, Copy)]
pub enum Kind {
    Function,
    Kernel,
}

impl Kind {
    fn name_of(self, handle: Handle) -> Option<String> {
        let name = get(|it: &mut *const c_char| match self {
            Self::Function => real::cuFuncGetName(it, handle),
            Self::Kernel => real::cuKernelGetName(it, handle),
        });
        // SAFETY: the driver returns a C string that lives as long as the handle.
        name.and_then(|name| unsafe { real::string(name) }).ok()
    }

    fn owner_of(self, handle: Handle) -> Option<Handle> {
        get(|it| match self {
            Self::Function => real::cuFuncGetModule(it, handle),
            Self::Kernel => real::cuKernelGetLibrary(it, handle),
        })
        .ok()
    }
}

pub fn loaded(owner: Handle, product: Product, image: Image) {
    // The handle may be that of a module which went with its context, and whose unload we never saw.
    forget(owner);
    let context = (product == Product::Module).then(gpus::current_context);
    let mut state = state();
    state.images.insert(owner, Arc::new(image));
    set_context(&mut state, owner, context);
}

/// Notes that `function` is a substitute. A driver that builds one launch call on another passes it
/// back through our hooks, where it must not look like a blind spot.
pub fn substituted(function: Handle, load: u64) {
    let (load, name, substitutes, quiet) = (Some(load), None, None, true.into());
    let kernel = Kernel { load, name, blocked: false, substitutes, ordinary: true, quiet };
    state().kernels.insert(function, Arc::new(kernel));
}

fn set_context(state: &mut State, handle: Handle, context: Option<Handle>) {
    match context {
        Some(context) => state.contexts.insert(handle, context),
        None => state.contexts.remove(&handle),
    };
}

/// Makes the call that unloads `owner`.
pub fn unload(owner: Handle, forward: impl FnOnce() -> Status) -> Status {
    let image = state().images.get(&owner).cloned();
    let status = forward();
    if let Some(image) = image.filter(|_| status == SUCCESS) {
        // By image and not by handle, which another thread's load may have been given by now.
        forget_load(image.load);
        image.deferred.iter().for_each(Deferred::unload);
    }
    status
}

fn forget(owner: Handle) {
    let load = state().images.get(&owner).map(|image| image.load);
    load.into_iter().for_each(forget_load);
}

fn forget_load(load: u64) {
    let State { images, kernels, contexts, .. } = &mut *state();
    images.retain(|_, image| image.load != load);
    kernels.retain(|_, kernel| kernel.load != Some(load));
    contexts.retain(|handle, _| images.contains_key(handle) || kernels.contains_key(handle));
}

/// Notes that `handle` is the kernel `name` of the module or library `owner`.
pub fn named(handle: Handle, owner: Handle, name: String) {
    let mut state = state();
    let Some(image) = state.images.get(&owner) else {
        // Drivers before CUDA 12.3 cannot be asked for the name later.
        state.kernels.insert(handle, Kernel::unjudged(Some(name)));
        return;
    };
    let kernel = Kernel::new(image, name);
    let is_same = |known: &Arc<Kernel>| known.load == kernel.load && known.name == kernel.name;
    if !state.kernels.get(&handle).is_some_and(is_same) {
        state.kernels.insert(handle, Arc::new(kernel));
    }
    let context = state.contexts.get(&owner).copied();
    set_context(&mut state, handle, context);
}

/// Notes that `handles` are of `owner`.
pub fn enumerated(handles: &[Handle], owner: Handle, kind: Kind) {
    for &handle in handles {
        if let Some(name) = kind.name_of(handle) {
            named(handle, owner, name);
        }
    }
}

/// Notes that `module` is `library` within one context.
pub fn module_of(module: Handle, library: Handle) {
    let context = gpus::current_context();
    let mut state = state();
    state.contexts.insert(module, context);
    match state.images.get(&library).cloned() {
        Some(image) => state.images.insert(module, image),
        None => state.images.remove(&module),
    };
}

/// Notes that `function` is `kernel` within one context.
pub fn function_of(function: Handle, kernel: Handle) {
    let context = gpus::current_context();
    let mut state = state();
    state.contexts.insert(function, context);
    match state.kernels.get(&kernel).cloned() {
        Some(known) => state.kernels.insert(function, known),
        None => state.kernels.remove(&function),
    };
}

/// The kernel behind `handle`, unless a launch of it needs nothing from us.
pub fn notable(handle: Handle) -> Option<Arc<Kernel>> {
    // We see no unload of unjudged code, so its handle may be another kernel's by now.
    if let Some(kernel) = state().kernels.get(&handle).filter(|kernel| kernel.load.is_some()) {
        return (!kernel.is_plain()).then(|| kernel.clone());
    }
    Some(trace(handle)).filter(|kernel| !kernel.is_plain())
}

/// Asks the driver about a handle that came by a way that we do not watch.
#[cold]
fn trace(handle: Handle) -> Arc<Kernel> {
    let kinds = [Kind::Function, Kind::Kernel];
    let known = || state().kernels.get(&handle).cloned();
    let Some((kind, name)) = kinds.iter().find_map(|kind| Some((kind, kind.name_of(handle)?)))
    else {
        return known().unwrap_or_else(|| Kernel::unjudged(None));
    };
    if let Some(owner) = kind.owner_of(handle) {
        named(handle, owner, name.clone());
    }
    let judged = || known().filter(|kernel| kernel.load.is_some());
    if judged().is_none() {
        trace_through_namesakes(handle, &name);
    }
    judged().unwrap_or_else(|| Kernel::unjudged(Some(name)))
}

/// Finds the library's kernel of which `function` is the instance in this context. A graph node that
/// was made from such a kernel reports that function, whose module we have never seen.
fn trace_through_namesakes(function: Handle, name: &str) {
    let namesakes: Vec<_> = (state().kernels.iter())
        .filter_map(|(&handle, kernel)| (kernel.name.as_deref() == Some(name)).then_some(handle))
        .collect();
    let gives_it =
        |&kernel: &Handle| get(|it| real::cuKernelGetFunction(it, kernel)) == Ok(function);
    if let Some(kernel) = namesakes.into_iter().find(gives_it) {
        function_of(function, kernel);
    }
}
