//! The `sass` dialect for `mlir-opt --load-dialect-plugin`, with the rows of all built-in tables.
//!
//! It links no MLIR: `mlir-opt` brings its own.

use std::{collections::HashSet, ffi::CStr};

use mlir_sys::{MlirContext, MlirStringRef};
use sass_dialect::{PluginInfo, is_terminator, sassAddRow, sassPluginInfo};
use sass_isa::Catalog;

const VERSION: &CStr = c"1";

extern "C" fn add_rows(context: MlirContext) {
    let catalog = Catalog::builtin();
    let tables = catalog.targets().into_iter().filter_map(|sm| catalog.table(sm).ok());
    let rows: HashSet<_> = tables.flat_map(|table| table.rows()).map(|row| row.id).collect();
    for row in rows {
        let name = format!("sass.{row}");
        let name = MlirStringRef { data: name.as_ptr().cast(), length: name.len() };
        // SAFETY: MLIR is loading the dialect into this context, and copies the name.
        unsafe { sassAddRow(context, name, is_terminator(row.mnemonic)) };
    }
}

/// The entry point that `mlir-opt` looks for.
#[unsafe(no_mangle)]
pub extern "C" fn mlirGetDialectPluginInfo() -> PluginInfo {
    // SAFETY: the version and the function last as long as the library.
    unsafe { sassPluginInfo(VERSION.as_ptr(), add_rows) }
}
