//! The exception for each error of the library.

use std::io;

use pyo3::{exceptions::PyOSError, import_exception, prelude::*};
use sass_container::Problem;
use sass2mlir::{Error as Failure, run};

import_exception!(sass2mlir.errors, Error);
import_exception!(sass2mlir.errors, ConfigError);
import_exception!(sass2mlir.errors, FunctionError);
import_exception!(sass2mlir.errors, IncompleteWarning);
import_exception!(sass2mlir.errors, InputError);
import_exception!(sass2mlir.errors, KernelFault);
import_exception!(sass2mlir.errors, LaunchError);
import_exception!(sass2mlir.errors, PassError);
import_exception!(sass2mlir.errors, Refusal);
import_exception!(sass2mlir.errors, UnsupportedError);

/// It needs no GIL, since the exception is made only when it is raised.
pub fn exception(failure: &Failure) -> PyErr {
    use Failure::*;
    let message = failure.to_string();
    match failure.root() {
        Io(cause) => io::Error::new(cause.kind(), message).into(),
        Unread(sass_container::Unread { problem, .. }) | Image(problem) => match problem {
            Problem::Io(_) => PyOSError::new_err(message),
            Problem::Unsupported(_) => UnsupportedError::new_err(message),
            _ => InputError::new_err(message),
        },
        NoCode
        | NoCubin
        | Uncompiled(_)
        | NotRegular(_)
        | TooLong
        | Cubin(_)
        | NoCommonTarget { .. }
        | Rewrite(sass_rewrite::Error::Cubin(_)) => InputError::new_err(message),
        Table(_) | Rewrite(sass_rewrite::Error::Table(_)) => UnsupportedError::new_err(message),
        Text(_)
        | Glob(_)
        | Rules(_)
        | EmptyFolder { .. }
        | UnknownArchitecture(_)
        | NotUtf8
        | Ptxas(_)
        | Rewrite(sass_rewrite::Error::Config(_) | sass_rewrite::Error::Plugin { .. }) => {
            ConfigError::new_err(message)
        }
        NoFunction(_)
        | Run(
            run::Error::NoKernel
            | run::Error::NoMatch { .. }
            | run::Error::SeveralMatches(_)
            | run::Error::Namesakes(..),
        ) => FunctionError::new_err(message),
        Rewrite(sass_rewrite::Error::Pass { .. }) => PassError::new_err(message),
        Run(_) => LaunchError::new_err(message),
        _ => Error::new_err(message),
    }
}
