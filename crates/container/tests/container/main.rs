//! Containers made by the usual tools, read and patched through the public interface.

mod damage;
mod finding;
mod limits;
mod packagings;
mod patching;
mod support;
