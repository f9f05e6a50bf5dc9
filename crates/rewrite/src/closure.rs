//! Passes that a caller gives as closures, where a plugin would be a file.

use std::{ffi::c_void, fmt, sync::Arc};

use sass_pass_sdk::{Error, Function, Options, Pass, Result, abi, descriptor};

/// A pass that is a closure. It has no options, and many threads call it at once.
#[derive(Clone)]
pub struct Closure(Arc<Run>);

type Run = dyn Fn(&mut Function) -> Result<()> + Send + Sync;

impl Closure {
    /// The pass that calls `run` with each function.
    pub fn new(run: impl Fn(&mut Function) -> Result<()> + Send + Sync + 'static) -> Self {
        Self(Arc::new(run))
    }

    /// Its C face, and the state that `create` would have made for that. `destroy` frees the state.
    pub(crate) fn instantiate(&self) -> (abi::Pass, *mut c_void) {
        let state = Box::into_raw(Box::new(self.clone())).cast();
        (abi::Pass { create: None, ..descriptor::<Self>() }, state)
    }
}

impl Pass for Closure {
    const NAME: &str = "closure";

    fn new(_: &Options) -> Result<Self> {
        Err(Error::Failed("a config alone cannot make a closure".into()))
    }

    fn run(&self, function: &mut Function) -> Result<()> {
        self.0(function)
    }
}

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Closure").finish_non_exhaustive()
    }
}
