//! A pass's part of the config.

use std::{fmt::Display, str::FromStr};

use crate::{
    Error, Result, abi,
    host::{Host, call},
};

/// The keys of one `[[pass]]`, other than `name`, `sm`, `fn` and `mode`.
#[derive(Debug)]
pub struct Options<'a> {
    pub(crate) host: Host<'a>,
}

impl Options<'_> {
    /// Whether the mode is `apply`. Otherwise all edits are dropped.
    pub fn is_applying(&self) -> bool {
        call!(self.host, is_applying())
    }

    /// Has each cubin scanned before the pass sees it, for [`Function::findings`](crate::Function::findings).
    pub fn use_signatures(&self) {
        call!(self.host, use_signatures());
    }

    /// The option `key`, which may be absent.
    pub fn get<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>> {
        match self.list(key).as_slice() {
            [] => Ok(None),
            [text] => text.parse().map(Some).map_err(|cause| self.reject(key, cause)),
            _ => Err(self.reject(key, "expected one value, not a list")),
        }
    }

    /// The items of the option `key`, as text. A lone value is a list of one.
    pub fn list(&self, key: &str) -> Vec<String> {
        let item = |index| {
            let mut text = abi::Text::default();
            call!(self.host, option(key.into(), index, &mut text).then(|| text.copied()))
        };
        (0..).map_while(item).collect()
    }

    /// An error that points at `key` in the config.
    pub fn reject(&self, key: &str, cause: impl Display) -> Error {
        let cause = cause.to_string();
        call!(self.host, reject_option(key.into(), cause.as_str().into()));
        Error::Failed(cause)
    }
}
