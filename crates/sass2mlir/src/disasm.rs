//! Lists the instructions of each function.

mod asm;
mod dot;
mod json;
mod layout;
mod notes;
mod piece;
mod text;

use std::io::{self, Write};

use self::{
    asm::Asm,
    dot::Dot,
    json::Json,
    piece::{Piece, Printed, Unknown},
    text::Text,
};
use crate::{
    Inputs, Result, Session, Status,
    inputs::{self, OpenCubin},
};

/// What is listed, and how.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The layout.
    pub format: Format,
    /// Globs of the mangled or demangled names to list. With none, all are listed.
    pub functions: Vec<String>,
    /// Shows each instruction's stall, yield, barriers and reuse flags.
    pub control: bool,
    /// Shows each instruction's 128 bits.
    pub encoding: bool,
    /// Shows the registers that are in use at each instruction.
    pub live: bool,
    /// Shows the C++ signature of each function.
    pub demangle: bool,
}

/// How a function is printed.
#[derive(Clone, Copy, Debug, Default)]
pub enum Format {
    /// As `cuobjdump -sass` does.
    #[default]
    Text,
    /// As one line of JSON.
    Json,
    /// As a control-flow graph for Graphviz.
    Dot,
    /// As exact assembly, which [`assemble`](crate::assemble) reads.
    Asm,
}

/// Writes the listing of `inputs` to `output`, in large pieces.
pub fn disasm(
    session: &Session,
    inputs: &Inputs,
    options: &Options,
    mut output: impl Write,
) -> Result<Status> {
    let globs = inputs::function_globs(&options.functions)?;
    let split = |open: OpenCubin| {
        let selected = open.cubin.functions().filter(|function| globs.matches(function.name()));
        piece::split(selected, options.functions.is_empty())
    };
    let print = |open: OpenCubin, piece: Piece| {
        let printed = match options.format {
            Format::Text => piece.print(&Text(options), open),
            Format::Json => piece.print(&Json(options), open),
            Format::Asm => piece.print(&Asm(options), open),
            Format::Dot => piece.print(&Dot(options), open),
        };
        Ok(printed.map_err(io::Error::other)?)
    };
    let (mut has_listed, mut status, mut unknown) = (false, Status::Fine, None);
    let read = inputs.map_pieces(session, split, print, |printed: Printed| {
        output.write_all(printed.text.as_bytes())?;
        has_listed |= !printed.text.is_empty();
        unknown = Unknown::merge(unknown.take(), printed.unknown);
        if let Some(unknown) = unknown.take_if(|_| printed.ends_cubin) {
            session.warn(unknown);
            status = Status::Incomplete;
        }
        Ok(())
    })?;
    if !has_listed && !options.functions.is_empty() && read != Status::Failed {
        return Err(inputs.no_function(&options.functions));
    }
    Ok(status.max(read))
}
