//! The host's side of the pass ABI: the state behind a `SassContext`.

mod arithmetic;
mod calling;
mod computation;
mod control;
mod facts;
mod instructions;
mod table;

use std::{cell::OnceCell, collections::BTreeMap, rc::Rc};

use sass_ir::{BlockId, Context, Editor, OpId};
use sass_isa::Table;
use sass_pass_sdk::{Access, Float, Operand, Term, abi};
use sass_signatures::{Finding, Verdict};

use crate::{
    Counter, Memory, Site,
    calling::{Plan, Requests},
    config::Entry,
};

/// One call of a pass, and all that the pass has said during it.
pub struct Call<'a> {
    entry: &'a Entry,
    pub subject: Option<Subject<'a>>,
    pub lines: Vec<String>,
    pub summary: Option<String>,
    pub refusal: Option<String>,
    pub failure: Option<String>,
    pub asked_keys: Vec<String>,
    pub rejected_key: Option<String>,
    pub uses_signatures: bool,
    pub requests: Requests,
    last_error: String,
    /// The storage that the latest answer to the pass points into.
    text: String,
    list: Vec<u32>,
    operands: Vec<Operand>,
    accesses: Vec<Access>,
    terms: Vec<Term>,
    floats: Vec<Float>,
}

/// The function that a pass is working on.
pub struct Subject<'a> {
    /// Made only if something is lifted, since a pass that only asks for findings needs no MLIR.
    context: &'a OnceCell<Rc<Context>>,
    table: &'a Table,
    source: sass_cubin::Function<'a>,
    verdict: Option<&'a Verdict>,
    plan: &'a Plan,
    memory: Option<&'a dyn Memory>,
    editor: Option<Editor<'a>>,
    instrumentation: Instrumentation,
}

/// The counters and sites through which the new code of a function reports.
#[derive(Default)]
pub struct Instrumentation {
    pub counters: Vec<Counter>,
    pub sites: Vec<Site>,
}

/// Why the host did not do what it was asked.
enum HostError {
    /// The pass is wrong.
    Misuse(String),
    /// The request cannot be met, and the pass may try something else.
    Declined(String),
    /// Nothing can be done with this function.
    Unliftable(String),
}

impl From<sass_ir::Error> for HostError {
    fn from(error: sass_ir::Error) -> Self {
        if error.is_wrong_handle() {
            Self::Misuse(error.to_string())
        } else {
            Self::Declined(error.to_string())
        }
    }
}

impl<'a> Call<'a> {
    pub fn new(entry: &'a Entry, subject: Option<Subject<'a>>) -> Self {
        Self {
            entry,
            subject,
            lines: Vec::new(),
            summary: None,
            refusal: None,
            failure: None,
            asked_keys: Vec::new(),
            rejected_key: None,
            uses_signatures: false,
            requests: Requests::default(),
            last_error: String::new(),
            text: String::new(),
            list: Vec::new(),
            operands: Vec::new(),
            accesses: Vec::new(),
            terms: Vec::new(),
            floats: Vec::new(),
        }
    }

    /// Gives `function` the two pointers that each function of a pass takes.
    pub fn enter<T>(&mut self, function: impl FnOnce(*const abi::Host, abi::Context) -> T) -> T {
        function(&table::HOST, (&raw mut *self).cast())
    }

    fn subject(&mut self) -> Result<&mut Subject<'a>, HostError> {
        self.subject
            .as_mut()
            .ok_or_else(|| HostError::Misuse("it asked about a function outside `run`".into()))
    }

    fn editor(&mut self) -> Result<&mut Editor<'a>, HostError> {
        self.subject()?.editor()
    }

    fn note(&mut self, error: HostError) {
        let (HostError::Misuse(cause) | HostError::Declined(cause) | HostError::Unliftable(cause)) =
            &error;
        self.last_error.clone_from(cause);
        match error {
            // After a refusal, handles are missing through no fault of the pass.
            HostError::Misuse(cause) if self.refusal.is_none() => {
                _ = self.failure.get_or_insert(cause)
            }
            HostError::Unliftable(cause) => _ = self.refusal.get_or_insert(cause),
            _ => {}
        }
    }

    fn lend_text(&mut self, text: impl Into<String>) -> abi::Text {
        self.text = text.into();
        self.text.as_str().into()
    }

    /// Lends `numbers` as handles, which start at 1.
    fn lend_handles(&mut self, numbers: impl IntoIterator<Item = u32>) -> abi::List {
        self.list = numbers.into_iter().map(|number| number + 1).collect();
        abi::List::of(&self.list)
    }
}

impl<'a> Subject<'a> {
    pub fn new(
        context: &'a OnceCell<Rc<Context>>,
        table: &'a Table,
        source: sass_cubin::Function<'a>,
        verdict: Option<&'a Verdict>,
        plan: &'a Plan,
        memory: Option<&'a dyn Memory>,
    ) -> Self {
        Self {
            context,
            table,
            source,
            verdict,
            plan,
            memory,
            editor: None,
            instrumentation: Instrumentation::default(),
        }
    }

    /// The function and what its new code reports through, if the pass has changed it.
    pub fn into_edits(self) -> Option<(Editor<'a>, Instrumentation)> {
        Some((self.editor.filter(Editor::is_changed)?, self.instrumentation))
    }

    fn context(&self) -> &'a Context {
        self.context.get_or_init(Context::current)
    }

    fn editor(&mut self) -> Result<&mut Editor<'a>, HostError> {
        if self.editor.is_none() {
            let function = sass_ir::Function::lift(self.context(), self.table, self.source);
            self.editor =
                Some(Editor::new(function.map_err(|it| HostError::Unliftable(it.to_string()))?));
        }
        self.editor.as_mut().ok_or_else(|| HostError::Unliftable("it was not lifted".into()))
    }

    fn replace_body_with_exit(&mut self) -> &mut Editor<'a> {
        let (name, sm) = (self.source.name(), self.source.cubin().sm());
        self.instrumentation = Instrumentation::default();
        self.editor.insert(Editor::exit(self.context(), self.table, name, sm))
    }

    fn findings(&self) -> Result<&'a [Finding], HostError> {
        let verdict = self
            .verdict
            .ok_or_else(|| HostError::Misuse("it did not call `use_signatures`".into()))?;
        let before = |index| verdict.findings.partition_point(|it| it.function < index);
        Ok(&verdict.findings[before(self.source.index())..before(self.source.index() + 1)])
    }

    fn reserve(&self, bytes: usize) -> Result<u64, HostError> {
        let cause = "there is no device memory outside `sass2mlir intercept`";
        let memory = self.memory.ok_or_else(|| HostError::Declined(cause.into()))?;
        (memory.reserve(bytes)).ok_or_else(|| {
            HostError::Declined(format!("{bytes} bytes of device memory cannot be had"))
        })
    }

    fn ledger(&self) -> Result<u64, HostError> {
        let cause = "there is no ledger of allocations, which only `sass2mlir check` keeps";
        self.memory.and_then(Memory::ledger).ok_or_else(|| HostError::Declined(cause.into()))
    }

    fn add_site(
        &mut self,
        op: OpId,
        address: u64,
        description: Option<String>,
    ) -> Result<(), HostError> {
        let offset = self.editor()?.offset(op)?.unwrap_or_default();
        let source = self.source.source_location(offset).map(|it| (it.file.to_owned(), it.line));
        self.instrumentation.sites.push(Site {
            function: self.source.index(),
            offset,
            address,
            source,
            description,
        });
        Ok(())
    }

    fn add_counter(
        &mut self,
        block: BlockId,
        address: u64,
        [stripes, stride]: [u32; 2],
    ) -> Result<(), HostError> {
        let editor = self.editor()?;
        let (mut offset, mut opcodes) = (None, BTreeMap::<_, u32>::new());
        for op in editor.ops(block)? {
            if editor.is_original(op)? {
                offset = offset.or(editor.offset(op)?);
                *opcodes.entry(editor.mnemonic(op)?.unwrap_or_default().as_str()).or_default() += 1;
            }
        }
        self.instrumentation.counters.push(Counter {
            function: self.source.name().to_owned(),
            offset: offset.unwrap_or_default(),
            address,
            stripes,
            stride,
            opcodes: opcodes.into_iter().map(|(name, count)| (name.to_owned(), count)).collect(),
        });
        Ok(())
    }
}
