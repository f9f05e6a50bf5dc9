//! The record of a run: the log, the lines that the user sees at once, and the summary.

mod event;

use std::{
    collections::{HashMap, HashSet},
    process::Command,
    sync::{Arc, Mutex},
};

use blake3::Hash;
use sass_common::{demangle, printable};
use sass_protocol::Status;
use sass_scan::Finding;

use self::event::{Event, LaunchAction};
use crate::{
    Engine, Error, Options, PassReport, Say, Summary, Tool,
    counts::Counts,
    deferral::FirstUse,
    examination::{Examination, Timing},
    lines::Lines,
    load::{Action, Judged, Load, verdict_of},
    lock::lock,
    options::KernelFilter,
};

pub struct Journal {
    log: Option<Lines>,
    say: Say,
    tool: Option<Arc<dyn Tool>>,
    kernels: KernelFilter,
    state: Mutex<State>,
}

/// What launches need to know of a load.
#[derive(Clone, Default)]
struct Loaded {
    image: Option<Arc<str>>,
    examinations: Vec<Arc<Examination>>,
    /// Why the driver got the original code, though we had other code for it.
    reverted: Option<String>,
}

impl Loaded {
    /// Whether `kernel` came from a cubin that was judged, and not from a part that we could not read.
    fn accounts_for(&self, kernel: &str) -> bool {
        let scans = || self.examinations.iter().map(|it| &it.scan);
        let is_all_read = scans().all(|it| it.unanalysed.is_empty());
        scans().flat_map(|it| &it.kernels).any(|name| is_all_read || name == kernel)
    }
}

#[derive(Default)]
struct State {
    summary: Summary,
    examinations: HashMap<Hash, Arc<Examination>>,
    loads: HashMap<u64, Loaded>,
    /// What the passes made of each kernel of a load that waited for them, in each context.
    prepared: HashMap<(u64, String), Vec<PassReport>>,
    launched: HashSet<(Option<Arc<str>>, String)>,
    /// The processes that have launched a kernel.
    launchers: HashSet<u32>,
    said: HashSet<String>,
}

impl Journal {
    pub fn open(
        options: &Options,
        program: &Command,
        engine: &dyn Engine,
        kernels: KernelFilter,
        say: Say,
    ) -> Result<Self, Error> {
        let log = options.log.as_deref().map(|path| Lines::open(path, say)).transpose()?;
        let state = State { summary: Summary::new(engine, &kernels), ..State::default() };
        let this = Self { log, say, tool: options.tool.clone(), kernels, state: state.into() };
        // Not its arguments, which may hold secrets.
        let program = program.get_program().to_string_lossy();
        this.log(Event::Start { program: &program, policy: options.policy });
        Ok(this)
    }

    /// Records that a process has got the shim.
    pub fn attached(&self) {
        lock(&self.state).summary.processes += 1;
    }

    /// Records the verdicts of a load. Each cubin is reported once in a run.
    pub fn judged(&self, load: &Load, image: Option<&str>, judged: &[Judged]) {
        let mut state = lock(&self.state);
        let mut examinations = Vec::new();
        for it in judged {
            let first = state.examinations.entry(it.key).or_insert_with(|| it.examination.clone());
            let first = first.clone();
            if Arc::ptr_eq(&first, &it.examination) {
                self.report(&mut state, image, it);
            }
            // Loads of one image share an examination, so that repeating one takes no more memory.
            let is_same = first.passes == it.examination.passes;
            examinations.push(if is_same { first } else { it.examination.clone() });
        }
        let loaded = Loaded { image: image.map(Arc::from), examinations, reverted: None };
        state.loads.insert(load.number, loaded);
    }

    fn report(&self, state: &mut State, image: Option<&str>, judged: &Judged) {
        let Examination { scan, passes, timing, .. } = &*judged.examination;
        let gaps: Vec<_> = judged.examination.gaps().collect();
        state.summary.add_scan(scan);
        state.summary.unanalysed += u64::from(!gaps.is_empty());
        self.log(Event::Verdict {
            image,
            sm: judged.sm,
            verdict: judged.examination.verdict(),
            cached: judged.was_cached,
            kernels: scan.kernels.len(),
            findings: &scan.findings,
            unanalysed: &gaps,
            accepted: &scan.accepted,
        });
        for Finding { level, demangled, rule, message, .. } in &scan.findings {
            self.say_once(state, format!("{level} {demangled} — {rule}: {message}"));
        }
        // Under a tool, only the kernels that are launched from it are listed, in the tool's report.
        if let Some(reason) = gaps.first().filter(|_| self.tool.is_none()) {
            self.say_once(state, format!("{} is unanalysed: {reason}", short(image)));
        }
        let early = match timing {
            Timing::AtLoad => None,
            Timing::Forced(reason) => Some((scan.kernels.len(), reason.as_str())),
            Timing::AtLaunch { except } => {
                Some((except.len(), "they read `__constant__` variables"))
            }
        };
        if let Some((kernels @ 1.., reason)) = early {
            self.log(Event::NotDeferred { image, kernels, reason });
        }
        self.report_passes(state, image, passes);
    }

    fn report_passes(&self, state: &mut State, image: Option<&str>, passes: &PassReport) {
        for message in &passes.findings {
            self.log(Event::Pass { image, message });
            self.say_once(state, message.clone());
        }
    }

    /// Records what the passes made of a kernel that waited for them. It may not run if there is an
    /// `objection`.
    pub fn prepared(
        &self,
        it: &FirstUse,
        passes: PassReport,
        cached: bool,
        objection: Option<&str>,
    ) {
        let mut state = lock(&self.state);
        let image = state.loads.get(&it.load).and_then(|loaded| loaded.image.clone());
        let (FirstUse { pid, call, kernel, .. }, image) = (it, image.as_deref());
        let blocked = objection.is_some();
        self.log(Event::Prepared { pid: *pid, call, image, kernel, cached, blocked });
        self.report_passes(&mut state, image, &passes);
        match objection {
            Some(why) => {
                _ = self.say_once(&mut state, format!("blocked {}: {why}", demangle(kernel)))
            }
            None => self.add_passes(&mut state, it.load, kernel, passes),
        }
    }

    /// Records that a kernel runs without the substitute that it has.
    pub fn bypassed(&self, load: u64, kernel: &str, reason: String) {
        self.add_passes(&mut lock(&self.state), load, kernel, PassReport::failed(reason));
    }

    fn add_passes(&self, state: &mut State, load: u64, kernel: &str, passes: PassReport) {
        state.prepared.entry((load, kernel.to_owned())).or_default().push(passes);
        // The shim tells only of a kernel's first launch, so if that is past, no later one will count this.
        let image = state.loads.get(&load).and_then(|loaded| loaded.image.clone());
        if state.launched.contains(&(image, kernel.to_owned())) {
            self.ran(state, load, kernel);
        }
    }

    /// Records how a load ended. It has no `status` if the process died first.
    pub fn loaded(
        &self,
        load: &Load,
        image: Option<&str>,
        action: Action,
        status: Option<Status>,
        reason: Option<&str>,
    ) {
        let mut state = lock(&self.state);
        state.summary.loads += 1;
        let verdict =
            state.loads.get(&load.number).and_then(|it| verdict_of(it.examinations.iter()));
        let (pid, call, path) = (load.pid, &load.call, load.path.as_deref());
        self.log(Event::Load { pid, call, image, path, verdict, action, status, reason });
        match action {
            Action::Loaded => {
                let loaded = state.loads.entry(load.number).or_default();
                loaded.reverted = reason.map(str::to_owned);
            }
            Action::Neutralized => state.summary.loads_neutralized += 1,
            Action::Refused => {
                state.summary.loads_refused += 1;
                self.say_once(
                    &mut state,
                    format!("refused {}: {}", short(image), reason.unwrap_or_default()),
                );
            }
            _ => {}
        }
    }

    /// Records that the driver would not load what the passes made of an image. A program that
    /// overlooks the error goes on without those kernels.
    pub fn rewrite_rejected(&self, pid: u32, image: Option<&str>, status: Status) {
        let reason =
            format!("the driver did not load {} as rewritten (error {status})", short(image));
        self.tool.iter().for_each(|tool| tool.gap(pid, &reason));
    }

    pub fn launched(
        &self,
        pid: u32,
        call: &str,
        load: Option<u64>,
        kernel: Option<&str>,
        blocked: bool,
    ) {
        let mut state = lock(&self.state);
        state.launchers.insert(pid);
        let loaded = load.and_then(|load| state.loads.get(&load)).zip(kernel);
        let Some((loaded, kernel)) = loaded.filter(|(it, kernel)| it.accounts_for(kernel)) else {
            return self.blind_spot(&mut state, pid, call, kernel, blocked);
        };
        let loaded = loaded.clone();
        if let Some(load) = load.filter(|_| !blocked) {
            self.ran(&mut state, load, kernel);
        }
        let Loaded { image, examinations, .. } = loaded;
        let findings = examinations.iter().flat_map(|it| &it.scan.findings);
        let findings: Vec<_> = findings.filter(|finding| finding.function == kernel).collect();
        if findings.is_empty() && !blocked {
            return;
        }
        let action = if blocked {
            LaunchAction::Blocked
        } else if examinations.iter().any(|it| it.neutralized.contains(kernel)) {
            LaunchAction::Neutralized
        } else {
            LaunchAction::Launched
        };
        state.summary.flagged_launches += 1;
        state.summary.blocked_launches += u64::from(blocked);
        let level = findings.iter().map(|finding| finding.level).max();
        let mut rules: Vec<_> = findings.iter().map(|finding| finding.rule.as_str()).collect();
        rules.sort_unstable();
        rules.dedup();
        self.log(Event::Launch {
            pid,
            call,
            image: image.as_deref(),
            kernel,
            level,
            rules,
            action,
        });
    }

    fn blind_spot(
        &self,
        state: &mut State,
        pid: u32,
        call: &str,
        kernel: Option<&str>,
        blocked: bool,
    ) {
        let why = "its code was loaded out of our sight, or is no readable cubin";
        state.summary.blind_spots += 1;
        if kernel.is_none_or(|it| self.kernels.takes(it)) {
            state.summary.note_selected(!blocked);
            self.tool.iter().for_each(|tool| tool.uncovered(kernel, why));
        }
        let action = if blocked { LaunchAction::Blocked } else { LaunchAction::Launched };
        self.log(Event::BlindSpot { pid, call, kernel, action });
        if blocked {
            let name = kernel.map_or("a kernel with no name".into(), demangle);
            let why = "its code was loaded out of our sight, as by CUDA 11's runtime";
            self.say_once(
                state,
                format!("blocked {name}: {why}; `--on-incomplete allow` lets it run"),
            );
        }
    }

    /// Records what the passes made of a kernel that has run. One image may fare differently from
    /// load to load, as when device memory runs out, so each launch that we hear of counts.
    fn ran(&self, state: &mut State, load: u64, kernel: &str) {
        let State { summary, launched, loads, prepared, .. } = state;
        let Some(loaded) = loads.get(&load) else { return };
        let is_first = launched.insert((loaded.image.clone(), kernel.to_owned()));
        summary.kernels_launched += u64::from(is_first);
        if summary.kernels_rewritten.is_none() || !self.kernels.takes(kernel) {
            return;
        }
        let at_launch = prepared.get(&(load, kernel.to_owned())).into_iter().flatten();
        let at_load = loaded.examinations.iter().filter(|it| !it.timing.defers(kernel));
        let reports: Vec<_> = at_load.map(|it| &it.passes).chain(at_launch).collect();
        let is_changed = reports.iter().any(|it| it.changed.contains(kernel));
        let never_asked = reports.is_empty().then_some("its launch was seen too late");
        let refusal = reports.iter().find_map(|it| it.refusal(kernel)).or(loaded.reverted.as_ref());
        let refusal = refusal.map(String::as_str).or(never_asked);
        summary.note_selected(refusal.is_some());
        if let Some(reason) = refusal {
            self.tool.iter().for_each(|tool| tool.uncovered(Some(kernel), reason));
            summary.not_rewritten.insert((kernel.to_owned(), reason.to_owned()));
        } else if let Some(reason) = reports.iter().find_map(|it| it.partly_covered.get(kernel)) {
            self.tool.iter().for_each(|tool| tool.partly_covered(kernel, reason));
        }
        if is_first && is_changed && refusal.is_none() {
            summary.kernels_rewritten.iter_mut().for_each(|count| *count += 1);
        } else if is_first {
            let reason = refusal.unwrap_or("no pass changed it");
            self.log(Event::NotRewritten { image: loaded.image.as_deref(), kernel, reason });
        }
    }

    pub fn has_launched(&self, pid: u32) -> bool {
        lock(&self.state).launchers.contains(&pid)
    }

    pub fn counted(&self, pid: u32, load: u64, kernel: &str, counts: &Counts) {
        let mut state = lock(&self.state);
        state.summary.add_counts(kernel, counts);
        let image = state.loads.get(&load).and_then(|loaded| loaded.image.as_deref());
        self.log(Event::Counts { pid, image, kernel, counts });
    }

    /// Records that a process's counts or faults did not come back.
    pub fn results_lost(&self, pid: u32, reason: &str) {
        if let Some(tool) = &self.tool {
            tool.gap(pid, &format!("faults may be missing, since {reason}"));
        } else if self
            .say_once(&mut lock(&self.state), format!("process {pid} gave no counts: {reason}"))
        {
            self.log(Event::CountsLost { pid, reason });
        }
    }

    pub fn tools_reported(&self, pid: u32, report: sass_link::Report) {
        lock(&self.state).summary.tools.push((pid, report));
    }

    pub fn finish(&self) -> Summary {
        let summary = lock(&self.state).summary.clone();
        self.log(Event::Summary(&summary));
        summary
    }

    fn log(&self, event: Event) {
        if let Some(log) = &self.log {
            log.append(event);
        }
    }

    /// Returns whether `line` is new.
    fn say_once(&self, state: &mut State, line: String) -> bool {
        let is_new = !state.said.contains(&line);
        if is_new {
            (self.say)(&printable(&line));
            state.said.insert(line);
        }
        is_new
    }
}

/// Names an image by as much of its hash as its capture's name has.
fn short(image: Option<&str>) -> String {
    image.map_or_else(|| "an image".into(), |hash| format!("image {}", &hash[..16]))
}
