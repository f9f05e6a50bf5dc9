//! Presents a [`Pass`] through the C ABI.

use std::{
    any::Any,
    ffi::c_void,
    panic::{AssertUnwindSafe, catch_unwind},
    ptr,
};

use crate::{
    Error, Function, Options, Pass, Result, abi,
    host::{Host, call},
};

/// Makes a `cdylib` crate a plugin, by exporting the entry point for its [`Pass`].
#[macro_export]
macro_rules! export_pass {
    ($pass:ty) => {
        /// The entry point that sass2mlir looks for.
        #[unsafe(no_mangle)]
        pub extern "C" fn sass2mlir_pass() -> *const $crate::abi::Pass {
            static PASS: $crate::abi::Pass = $crate::descriptor::<$pass>();
            &PASS
        }
    };
}

/// The C face of `P`.
pub const fn descriptor<P: Pass>() -> abi::Pass {
    abi::Pass {
        abi_version: abi::VERSION,
        name: abi::Text::of(P::NAME.as_bytes()),
        create: Some(create::<P>),
        run: Some(run::<P>),
        finish: Some(finish::<P>),
        destroy: Some(destroy::<P>),
    }
}

/// Runs `work` and hands its error, or its panic, to the host.
///
/// # Safety
///
/// `calls` and `context` must be those of a call from the host that is under way.
unsafe fn guarded<T>(
    calls: *const abi::Host,
    context: abi::Context,
    work: impl FnOnce(Host) -> Result<T>,
) -> Option<T> {
    // SAFETY: every host has `size` and the calls of the version's first release, such as `fail`.
    unsafe {
        if (*calls).size < size_of::<abi::Host>() {
            ((*calls).fail)(context, "it was built for a newer sass2mlir".into());
            return None;
        }
    }
    // SAFETY: the table is whole, as was just checked.
    let host = Host { calls: unsafe { &*calls }, context };
    let result = catch_unwind(AssertUnwindSafe(|| work(host)));
    match result.unwrap_or_else(|panic| Err(Error::Failed(describe_panic(&*panic)))) {
        Ok(value) => return Some(value),
        Err(Error::Refused(reason)) => call!(host, refuse(reason.as_str().into())),
        Err(Error::Failed(cause)) => call!(host, fail(cause.as_str().into())),
    }
    None
}

fn describe_panic(panic: &dyn Any) -> String {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or(panic.downcast_ref::<&str>().copied());
    format!("it panicked: {}", message.unwrap_or("no message"))
}

unsafe extern "C" fn create<P: Pass>(host: *const abi::Host, context: abi::Context) -> *mut c_void {
    // SAFETY: the host is calling.
    let pass = unsafe { guarded(host, context, |host| P::new(&Options { host })) };
    pass.map_or(ptr::null_mut(), |pass| Box::into_raw(Box::new(pass)).cast())
}

unsafe extern "C" fn run<P: Pass>(
    pass: *mut c_void,
    host: *const abi::Host,
    context: abi::Context,
) {
    // SAFETY: the host is calling, with the state of a `create` that did not fail.
    unsafe { guarded(host, context, |host| (*pass.cast::<P>()).run(&mut Function { host })) };
}

unsafe extern "C" fn finish<P: Pass>(
    pass: *mut c_void,
    host: *const abi::Host,
    context: abi::Context,
) {
    // SAFETY: this is the state of a `create` that did not fail.
    let pass = unsafe { &*pass.cast::<P>() };
    let summarize = |host: Host| {
        pass.summary().inspect(|line| call!(host, report(line.as_str().into())));
        Ok(())
    };
    // SAFETY: the host is calling.
    unsafe { guarded(host, context, summarize) };
}

unsafe extern "C" fn destroy<P: Pass>(pass: *mut c_void) {
    if !pass.is_null() {
        // SAFETY: `create` made the box, and the host destroys it once.
        let pass = unsafe { Box::from_raw(pass.cast::<P>()) };
        // The work is done, and a panic must not cross into the host.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(pass)));
    }
}
