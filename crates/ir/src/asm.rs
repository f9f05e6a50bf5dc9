//! Plain SASS: the same IR, spelt as NVIDIA's listings are.
//!
//! A [`Printer`] writes a function's lines. [`Assembly`] reads them, encodes each as it stands, and has
//! the lifter put that code in SSA form. So edited text takes the way of any other [`Function`].

mod code;
mod directives;
mod line;
mod mistake;
mod names;
mod origins;
mod places;
mod print;

use sass_common::{ByteOffset, Diagnostic, Source};
use sass_isa::{Register, Table};

use self::{
    code::Code,
    mistake::{Located, Mistake},
};
pub use self::{
    directives::{Digest, Header},
    print::Printer,
};
use crate::{Cause, Context, Error, Format, Function, Patch, text::span_in};

/// The functions of one `.sass` file. Their lines are read only when they are lowered.
#[derive(Debug)]
pub struct Assembly<'s> {
    source: &'s Source,
    /// The text with spaces in place of its comments.
    plain: String,
    headers: Vec<Header>,
}

/// A function of an [`Assembly`], encoded for its target.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Assembled {
    /// The new code, unless the text says just what the target holds.
    pub patch: Option<Patch>,
    /// The number of instructions, without padding that was added.
    pub instructions: usize,
    /// The number of the line, from one, that each instruction of the patch is or was added for.
    pub lines: Vec<usize>,
    /// Each register that the edit leaves unwritten, with the number of the first line that reads it.
    pub unwritten: Vec<(usize, Register)>,
}

impl<'s> Assembly<'s> {
    /// Reads the directives of `source`.
    pub fn parse(source: &'s Source) -> Result<Self, Diagnostic> {
        Format::Assembly.require(source)?;
        let plain = line::without_comments(&source.text)
            .map_err(|start| source.error(start..start + 2, Mistake::OpenComment))?;
        let headers = directives::read(&plain).map_err(|it| it.render(source, &plain))?;
        Ok(Self { source, plain, headers })
    }

    /// What the directives say of each function, in the order of the text.
    pub fn headers(&self) -> &[Header] {
        &self.headers
    }

    /// Encodes function number `index` to take the place of `target`, whose table this is.
    pub fn lower(
        &self,
        index: usize,
        table: &Table,
        target: sass_cubin::Function,
    ) -> Result<Assembled, Diagnostic> {
        let header = &self.headers[index];
        let render = |mistake: Located| mistake.render(self.source, &self.plain);
        let code = Code::read(&self.plain[header.span.clone()], table, target).map_err(render)?;
        if code.is_same_as(target) {
            return Ok(Assembled { instructions: code.lines.len(), ..Assembled::default() });
        }
        let context = Context::current();
        let mut function = Function::empty(&context, table, &header.name, header.sm);
        header.sizes.iter().for_each(|&(attribute, bytes)| function.set_number(attribute, bytes));
        code.lift(&function, target).map_err(render)?;

        let explain = |error| self.explain(header, &code, &function, &error);
        let patch = function.lower(target).map_err(explain)?;
        // A target whose code is zeroed cannot show how much memory the original used. So the check
        // is skipped if the digest shows that the new code is the original.
        let is_zeroed = target.code().iter().all(|&byte| byte == 0);
        if !is_zeroed || header.original != Some(Digest::of(patch.code())) {
            function.ensure_fits(&patch, target).map_err(explain)?;
        }
        let (instructions, lines) =
            (patch.instructions(), self.lines(header, &code, &function, &patch));
        let unwritten = if is_zeroed { Vec::new() } else { code.unwritten(table, target) };
        let unwritten =
            unwritten.iter().map(|&(line, it)| (header.line + line.number, it)).collect();
        Ok(Assembled { patch: Some(patch), instructions, lines, unwritten })
    }

    fn explain(&self, header: &Header, code: &Code, ir: &Function, error: &Error) -> Diagnostic {
        let at_op = error.op.and_then(|op| code.lines.get(*ir.instructions_before().get(op)?));
        let at_offset =
            || code.lines.iter().find(|it| error.offset.is_some() && it.origin == error.offset);
        match (at_op.or_else(at_offset), error.cause().clone()) {
            // The blocks are made from the text, so a successor is missing only where a branch
            // leads to no line.
            (Some(line), Cause::WrongSuccessors { .. } | Cause::NoTarget) => {
                self.source.error(span_in(&self.plain, line.text), Mistake::LostBranch)
            }
            (Some(line), _) => self.source.error(span_in(&self.plain, line.text), error.message()),
            (None, Cause::NeedsMemory { noun, attribute, needed, given }) => {
                let attribute = directives::of_attribute(attribute);
                self.source.error(
                    header.title.clone(),
                    Cause::NeedsMemory { noun, attribute, needed, given },
                )
            }
            (None, _) => self.source.error(header.title.clone(), error),
        }
    }

    fn lines(&self, header: &Header, code: &Code, ir: &Function, patch: &Patch) -> Vec<usize> {
        let before = ir.instructions_before();
        let number = |index| {
            let position = patch.position(ByteOffset::of_index(index))?;
            let line = code.lines.get(*before.get(position as usize)?).or(code.lines.last())?;
            Some(line.number)
        };
        (0..patch.instructions()).map(|index| header.line + number(index).unwrap_or(0)).collect()
    }
}
