//! The record of a run: the log, the lines that the user sees at once, and the summary.

use std::{
    collections::{HashMap, HashSet},
    process::Command,
    sync::{Arc, Mutex},
};

use blake3::Hash;
use sass_common::{Sm, printable};
use sass_scan::Finding;
use sass_shim::protocol::Status;
use sass_signatures::Level;
use serde::Serialize;

use crate::{
    Error, Findings, Options, Policy, Say, Summary,
    counts::Counts,
    examination::{Examination, Verdict},
    lines::Lines,
    load::{Action, Judged, Load, verdict_of},
    lock,
};

/// A line of the log. Fields may be added; none may go or change its meaning.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
enum Event<'a> {
    Start {
        program: &'a str,
        policy: Policy,
    },
    Verdict {
        image: Option<&'a str>,
        sm: Option<Sm>,
        verdict: Verdict,
        cached: bool,
        kernels: usize,
        findings: &'a [Finding],
        unanalysed: &'a [String],
    },
    Pass {
        image: Option<&'a str>,
        message: &'a str,
    },
    Load {
        pid: u32,
        call: &'a str,
        image: Option<&'a str>,
        path: Option<&'a str>,
        verdict: Option<Verdict>,
        action: Action,
        status: Option<Status>,
        reason: Option<&'a str>,
    },
    Launch {
        pid: u32,
        call: &'a str,
        image: Option<&'a str>,
        kernel: &'a str,
        level: Option<Level>,
        rules: Vec<&'a str>,
        action: LaunchAction,
    },
    BlindSpot {
        pid: u32,
        call: &'a str,
        kernel: Option<&'a str>,
    },
    NotRewritten {
        image: Option<&'a str>,
        kernel: &'a str,
        reason: &'a str,
    },
    Counts {
        pid: u32,
        image: Option<&'a str>,
        kernel: &'a str,
        #[serde(flatten)]
        counts: &'a Counts,
    },
    CountsLost {
        pid: u32,
        reason: &'a str,
    },
    Summary(&'a Summary),
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum LaunchAction {
    Launched,
    Neutralized,
    Blocked,
}

pub struct Journal {
    log: Option<Lines>,
    say: Say,
    is_checking: bool,
    state: Mutex<State>,
}

/// What launches need to know of a load.
#[derive(Clone, Default)]
struct Loaded {
    image: Option<Arc<str>>,
    examinations: Vec<Arc<Examination>>,
    has_judged_code: bool,
}

#[derive(Default)]
struct State {
    summary: Summary,
    examinations: HashMap<Hash, Arc<Examination>>,
    loads: HashMap<u64, Loaded>,
    launched: HashSet<(Option<Arc<str>>, String)>,
    said: HashSet<String>,
}

impl Journal {
    pub fn open(
        options: &Options,
        program: &Command,
        has_passes: bool,
        say: Say,
    ) -> Result<Self, Error> {
        let log = options.log.as_deref().map(|path| Lines::open(path, say)).transpose()?;
        let state = State { summary: Summary::new(has_passes), ..State::default() };
        let this = Self { log, say, is_checking: options.checks.is_some(), state: state.into() };
        // Not its arguments, which may hold secrets.
        let program = program.get_program().to_string_lossy();
        this.log(Event::Start { program: &program, policy: options.policy });
        Ok(this)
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
            // Sharing keeps a program that loads one image again and again cheap to watch.
            let is_same = first.passes.refused == it.examination.passes.refused;
            examinations.push(if is_same { first } else { it.examination.clone() });
        }
        let has_judged_code = examinations.iter().any(|it| !it.scan.kernels.is_empty());
        let loaded = Loaded { image: image.map(Arc::from), examinations, has_judged_code };
        state.loads.insert(load.number, loaded);
    }

    fn report(&self, state: &mut State, image: Option<&str>, judged: &Judged) {
        let Examination { scan, passes, .. } = &*judged.examination;
        state.summary.add_scan(scan);
        self.log(Event::Verdict {
            image,
            sm: judged.sm,
            verdict: judged.examination.verdict(),
            cached: judged.was_cached,
            kernels: scan.kernels.len(),
            findings: &scan.findings,
            unanalysed: &scan.unanalysed,
        });
        for Finding { level, demangled, rule, message, .. } in &scan.findings {
            self.say_once(state, format!("{level} {demangled} — {rule}: {message}"));
        }
        // `check` lists the kernels that this comes to matter for.
        if let Some(reason) = scan.unanalysed.first().filter(|_| !self.is_checking) {
            self.say_once(state, format!("{} is unanalysed: {reason}", short(image)));
        }
        for message in &passes.findings {
            self.log(Event::Pass { image, message });
            self.say_once(state, message.clone());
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

    pub fn launched(
        &self,
        pid: u32,
        call: &str,
        load: Option<u64>,
        kernel: Option<&str>,
        blocked: bool,
    ) {
        let mut state = lock(&self.state);
        let loaded = load.and_then(|load| state.loads.get(&load)).filter(|it| it.has_judged_code);
        let (Some(Loaded { image, examinations, .. }), Some(kernel)) = (loaded.cloned(), kernel)
        else {
            state.summary.blind_spots += 1;
            state.summary.findings.add_unchecked(
                kernel,
                "its code was loaded out of our sight, or is no readable cubin",
            );
            return self.log(Event::BlindSpot { pid, call, kernel });
        };
        if !blocked && state.launched.insert((image.clone(), kernel.to_owned())) {
            self.first_launch(&mut state.summary, image.as_deref(), kernel, &examinations);
        }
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

    fn first_launch(
        &self,
        summary: &mut Summary,
        image: Option<&str>,
        kernel: &str,
        examinations: &[Arc<Examination>],
    ) {
        summary.kernels_launched += 1;
        let Some(rewritten) = &mut summary.kernels_rewritten else { return };
        let reports = || examinations.iter().map(|it| &it.passes);
        if let Some(reason) = reports().find_map(|it| it.partly_checked.get(kernel)) {
            summary.findings.add_partly_checked(kernel, reason);
        }
        let refusal = reports().find_map(|it| it.refused.get(kernel).or(it.failure.as_ref()));
        if refusal.is_none() && reports().any(|it| it.changed.contains(kernel)) {
            *rewritten += 1;
            return;
        }
        let reason = refusal.map_or("no pass changed it", String::as_str);
        self.log(Event::NotRewritten { image, kernel, reason });
        if refusal.is_some() {
            summary.findings.add_unchecked(Some(kernel), reason);
            summary.not_rewritten.push((kernel.to_owned(), reason.to_owned()));
        }
    }

    pub fn counted(&self, pid: u32, load: u64, kernel: &str, counts: &Counts) {
        let mut state = lock(&self.state);
        state.summary.add_counts(kernel, counts);
        let image = state.loads.get(&load).and_then(|loaded| loaded.image.as_deref());
        self.log(Event::Counts { pid, image, kernel, counts });
    }

    /// Adds to what `check` reports.
    pub fn found(&self, add: impl FnOnce(&mut Findings)) {
        add(&mut lock(&self.state).summary.findings);
    }

    /// Records that a process's counts or faults did not come back.
    pub fn results_lost(&self, pid: u32, reason: &str) {
        if self.is_checking {
            self.found(|it| it.add_gap(pid, &format!("faults may be missing, since {reason}")));
        } else if self
            .say_once(&mut lock(&self.state), format!("process {pid} gave no counts: {reason}"))
        {
            self.log(Event::CountsLost { pid, reason });
        }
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
