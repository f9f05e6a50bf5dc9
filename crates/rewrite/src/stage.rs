//! One configured pass, over one cubin.

use std::{
    collections::BTreeMap,
    ffi::c_void,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rayon::prelude::*;
use sass_common::{Diagnostic, Source, counted, printable};
use sass_cubin::{Cubin, Editor, Function};
use sass_ir::{Context, Patch};
use sass_isa::Table;
use sass_pass_sdk::abi;
use sass_scan::AllowList;
use sass_signatures::Verdict;

use crate::{
    Environment, Error, Event, EventKind, Outcome,
    calling::{Calling, Plan},
    config::{self, Entry},
    hazards::new_hazards,
    host::{Call, Instrumentation, Subject},
};

#[derive(Debug)]
pub struct Stage {
    pub entry: Entry,
    pass: abi::Pass,
    state: *mut c_void,
    pub uses_signatures: bool,
    calling: Calling,
    has_run: AtomicBool,
}

// SAFETY: the ABI has a pass's state used from many threads at once.
unsafe impl Send for Stage {}
// SAFETY: as above.
unsafe impl Sync for Stage {}

/// What a pass made of one function.
struct Work {
    lines: Vec<String>,
    /// The change, or why there can be none.
    change: Result<Option<Change>, String>,
}

impl Work {
    fn patch(&self) -> Option<&Patch> {
        self.change.as_ref().ok()?.as_ref().map(|change| &change.patch)
    }
}

struct Change {
    patch: Patch,
    summary: String,
    instrumentation: Instrumentation,
}

impl Stage {
    /// `state` is for a pass with no `create`, and is else null.
    pub fn new(
        pass: abi::Pass,
        state: *mut c_void,
        entry: Entry,
        config: &Source,
    ) -> Result<Self, Diagnostic> {
        let (calling, has_run) = (Calling::default(), AtomicBool::new(false));
        let mut stage = Self { entry, pass, state, uses_signatures: false, calling, has_run };
        let Call { failure, refusal, rejected_key, asked_keys, uses_signatures, requests, .. } = {
            let mut call = Call::new(&stage.entry, None);
            if let Some(create) = pass.create {
                // SAFETY: the call outlives the function, which is the pass's own.
                stage.state = call.enter(|host, context| unsafe { create(host, context) });
            }
            call
        };
        stage.uses_signatures = uses_signatures;

        // A pass that fails may not have asked for all its options. An unknown key is then blamed
        // only if it looks like a misspelling, which is the likeliest cause of the failure.
        let known: Vec<_> =
            config::COMMON_KEYS.into_iter().chain(asked_keys.iter().map(String::as_str)).collect();
        let failure = failure.or(refusal);
        let is_wrong =
            |key: &str| failure.is_none() || sass_common::closest(key, known.clone()).is_some();
        let mut unknown =
            stage.entry.options.iter().filter(|(key, _)| !known.contains(&key.as_str()));
        if let Some((key, setting)) = unknown.find(|(key, _)| is_wrong(key)) {
            let (name, hint) = (stage.name(), config::suggest(key, &known));
            return Err(config
                .error(setting.key.clone(), format_args!("{name} has no option `{key}`; {hint}")));
        }
        let Some(cause) = failure else {
            stage.calling = Calling::new(requests, &stage.entry, config)?;
            return Ok(stage);
        };
        let setting = rejected_key.and_then(|key| stage.entry.options.get(&key));
        let span = setting.map_or(stage.entry.name.span(), |setting| setting.value.clone());
        Err(config.error(span, format_args!("{}: {cause}", stage.name())))
    }

    pub fn name(&self) -> &str {
        self.entry.name.get_ref()
    }

    pub fn is_idle(&self) -> bool {
        !self.has_run.load(Relaxed)
    }

    /// The functions of `cubin` that are `wanted`, and that its `fn` names.
    pub fn select<'a>(&self, cubin: &'a Cubin, wanted: &dyn Fn(&str) -> bool) -> Vec<Function<'a>> {
        let is_selected = |name| wanted(name) && self.entry.functions.matches(name);
        cubin.functions().filter(|it| is_selected(it.name())).collect()
    }

    /// Returns the patched cubin, if anything has changed. `emitted` gets each selected function.
    pub fn run(
        &self,
        selected: Vec<Function>,
        table: &Table,
        environment: &Environment,
        allowed: &AllowList,
        outcome: &mut Outcome,
        emitted: &mut BTreeMap<usize, Option<usize>>,
    ) -> Result<Option<Vec<u8>>, Error> {
        let Some(cubin) = selected.first().map(|it| it.cubin()) else { return Ok(None) };
        self.has_run.store(true, Relaxed);
        let verdict = self.uses_signatures.then(|| {
            let mut verdict = environment.rules.scan(&sass_load::program(cubin, table));
            verdict.findings.retain(|it| allowed.reason(&it.rule, it.code_hash).is_none());
            verdict
        });
        let memory = environment.memory.filter(|_| self.entry.is_applying);
        let plan = self.calling.plan(cubin, table, &selected, memory);
        let work = |&source| self.work_on(source, table, environment, verdict.as_ref(), &plan);
        let done: Vec<_> = selected.par_iter().with_max_len(1).map(work).collect();

        let mut done = done.into_iter().collect::<Result<Vec<_>, _>>()?;
        let patched = store(cubin, table, &selected, &mut done).filter(|_| self.entry.is_applying);
        let patched = patched.map(|image| plan.complete(image)).transpose();
        let patched = patched.map_err(|cause| self.failure("its cubin", &cause))?;
        if patched.is_some() && plan.needs_emulator() {
            let note =
                "the tool's memory exists only under `sass2mlir run`; for a GPU, use `intercept`";
            outcome.events.push(self.event(selected[0], EventKind::Finding, note.into()));
        }
        for (source, work) in selected.into_iter().zip(done) {
            let length = self.tell(source, work, outcome);
            let earlier = emitted.entry(source.index()).or_default();
            *earlier = length.or(*earlier);
        }
        for gap in verdict.iter().flat_map(|verdict| &verdict.gaps) {
            let message = format!("{} at {}", gap.cause, gap.place.offset);
            let event = |function| self.event(function, EventKind::Incomplete, message);
            outcome.events.extend(cubin.function(gap.place.function).map(event));
        }
        Ok(patched)
    }

    fn work_on(
        &self,
        source: Function,
        table: &Table,
        environment: &Environment,
        verdict: Option<&Verdict>,
        plan: &Plan,
    ) -> Result<Work, Error> {
        let context = std::cell::OnceCell::<std::rc::Rc<Context>>::new();
        let subject = Subject::new(&context, table, source, verdict, plan, environment.memory);
        let mut call = Call::new(&self.entry, Some(subject));
        if let Some(run) = self.pass.run {
            // SAFETY: the state is from this pass's `create`, and the call outlives the function.
            call.enter(|host, it| unsafe { run(self.state, host, it) });
        }
        if let Some(cause) = call.failure {
            return Err(self.failure(source.name(), &cause));
        }
        let Call { lines, refusal, summary, subject, .. } = call;
        let change = match (refusal, subject.and_then(Subject::into_edits)) {
            (Some(reason), _) => Err(reason),
            (None, None) => Ok(None),
            (None, Some((editor, instrumentation))) => match editor.function().lower(source) {
                Ok(patch) => Ok(Some(Change {
                    patch,
                    summary: summary.unwrap_or("edited".into()),
                    instrumentation,
                })),
                Err(cause) => Err(cause.to_string()),
            },
        };
        Ok(Work { lines, change })
    }

    /// Adds a function's events. Returns the number of instructions that were stored for it.
    fn tell(&self, source: Function, work: Work, outcome: &mut Outcome) -> Option<usize> {
        let mut tell = |kind, message| outcome.events.push(self.event(source, kind, message));
        work.lines.into_iter().for_each(|line| tell(EventKind::Finding, line));
        let change = work.change.map_err(|reason| tell(EventKind::Refused, reason));
        let Change { patch, summary, instrumentation } = change.ok()??;
        if !self.entry.is_applying {
            tell(EventKind::Changed, format!("{summary} (not applied in report mode)"));
            return None;
        }
        let count = patch.instructions();
        tell(EventKind::Changed, format!("{summary} ({} re-encoded)", counted(count, "op")));
        tell(EventKind::Patched, describe(&patch, source));
        outcome.counters.extend(instrumentation.counters);
        outcome.sites.extend(instrumentation.sites);
        Some(count)
    }

    /// The lines that the pass reports after its last function.
    pub fn finish(&self) -> Result<Vec<String>, Error> {
        let mut call = Call::new(&self.entry, None);
        if let Some(finish) = self.pass.finish {
            // SAFETY: the state is from this pass's `create`, and the call outlives the function.
            call.enter(|host, it| unsafe { finish(self.state, host, it) });
        }
        match call.failure {
            Some(cause) => Err(self.failure("its summary", &cause)),
            None => Ok(call.lines.iter().map(|line| format!("{}: {line}", self.name())).collect()),
        }
    }

    fn event(&self, function: Function, kind: EventKind, message: String) -> Event {
        let [pass, function] = [self.name(), function.name()].map(str::to_owned);
        Event { pass, is_applying: self.entry.is_applying, function, kind, message }
    }

    fn failure(&self, function: &str, cause: &str) -> Error {
        let [pass, function, cause] =
            [self.name(), function, cause].map(|it| printable(it).into_owned());
        Error::Pass { pass, function, cause }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Some(destroy) = self.pass.destroy {
            // SAFETY: the state is from this pass's `create`, and nothing uses it any more.
            unsafe { destroy(self.state) };
        }
    }
}

/// The cubin with all changes that it and the hazard checker take. The others become refusals.
fn store(
    cubin: &Cubin,
    table: &Table,
    functions: &[Function],
    done: &mut [Work],
) -> Option<Vec<u8>> {
    let mut editor = Editor::new(cubin);
    let refusals: Vec<_> = (functions.iter().zip(&*done))
        .map(|(&source, work)| work.patch()?.store(&mut editor, source).err())
        .collect();
    let image = editor.is_changed().then(|| editor.finish());
    for (work, refusal) in done.iter_mut().zip(refusals) {
        if let Some(refusal) = refusal {
            work.change = Err(refusal.to_string());
        }
    }
    let image = image?;
    let patched = Cubin::parse(&image);
    let check = |(&source, work): (&Function, &mut Work)| {
        let Some(patch) = work.patch() else { return false };
        let objection = match &patched {
            Ok(patched) => new_hazards(table, source, patch, patched)
                .hazards
                .first()
                .map(|it| format!("the checker objects: {it}")),
            Err(cause) => Some(format!("the new cubin would be unreadable: {cause}")),
        };
        objection.map(|reason| work.change = Err(reason)).is_some()
    };
    let objections =
        functions.par_iter().zip(&mut *done).with_max_len(1).map(check).filter(|&it| it).count();
    drop(patched);
    if objections == 0 {
        return Some(image);
    }
    drop(image);
    store(cubin, table, functions, done)
}

fn describe(patch: &Patch, source: Function) -> String {
    let (name, old, new) = (source.name(), source.code().len(), patch.code().len());
    let second_copy = if source.cubin().has_second_copy() && patch.code() != source.code() {
        ", second copy of the code removed"
    } else {
        ""
    };
    let repairs =
        if patch.replaces_body() { String::new() } else { format!("; {}", patch.repairs()) };
    match patch.moves_code() {
        true => format!(
            ".text of {name} laid out again, {old} to {new} bytes, .nv.info follows{second_copy}{repairs}"
        ),
        false => {
            format!(".text rewritten in slot {name}, .nv.info unchanged{second_copy}{repairs}")
        }
    }
}
