//! Takes a load from the image's arrival to the driver's answer.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    env, fs, io,
    os::unix::fs::MetadataExt,
    panic::{self, AssertUnwindSafe},
};

use blake3::Hash;
use sass_container::{Entry, Fatbin, Problem};
use sass_protocol::{NO_BINARY_FOR_GPU, NOT_PERMITTED, Order, SUCCESS, Status};

use crate::{
    Engine, Options, Policy, Rewrite, Scan, Watches,
    arenas::{Arenas, Borrower},
    cache::Cache,
    capture::{Capture, Description},
    conversation::Conversation,
    deferral::Deferrals,
    examination::{Examination, Task},
    journal::Journal,
    load::{Action, Judged, Load, verdict_of},
    options::KernelFilter,
    selection::{Format, Obstacle, Part, Selection},
};

/// What all the loads of a run share.
pub struct Judge {
    pub options: Options,
    kernels: KernelFilter,
    pub engine: Box<dyn Engine>,
    /// A hash of all that an examination depends on, except the cubin.
    fingerprint: [u8; 32],
    pub cache: Cache,
    capture: Option<Capture>,
    pub journal: Journal,
    pub arenas: Arenas,
    pub deferrals: Deferrals,
}

impl Judge {
    pub fn new(
        options: Options,
        kernels: KernelFilter,
        engine: Box<dyn Engine>,
        cache: Cache,
        capture: Option<Capture>,
        journal: Journal,
        records: sass_link::Records,
    ) -> Self {
        let fingerprint = fingerprint(&options, &*engine);
        let arenas = Arenas::new(options.tool.clone(), records);
        let deferrals = Deferrals::default();
        Self { options, kernels, engine, fingerprint, cache, capture, journal, arenas, deferrals }
    }

    pub fn task(&self, may_defer: bool) -> Task<'_> {
        let (policy, engine, kernels) = (self.options.policy, &*self.engine, &self.kernels);
        Task { policy, engine, kernels, may_defer }
    }

    /// The cache's key for the examination that all of `inputs` lead to.
    pub fn key(&self, inputs: &[&[u8]]) -> Hash {
        let mut hasher = blake3::Hasher::new_keyed(&self.fingerprint);
        inputs.iter().for_each(|it| _ = hasher.update(&it.len().to_le_bytes()).update(it));
        hasher.finalize()
    }

    /// The cached examination for the key of `borrower`, or else the one that `work` makes. Also
    /// returns whether it was cached.
    pub fn examine<'a>(
        &self,
        borrower: impl Fn() -> Borrower<'a>,
        work: impl FnOnce(&Borrower) -> (Examination, Watches),
    ) -> (Examination, bool) {
        let key = borrower().key();
        let _guard = self.cache.lock_key(&key);
        let fits = |it: &Examination| it.placement.as_ref().is_none_or(|it| borrower().reclaim(it));
        let cached = self.cache.get(&key).filter(fits);
        let was_cached = cached.is_some();
        let mut examination = cached.unwrap_or_else(|| {
            let borrower = borrower();
            let examination = examine_afresh(&borrower, work);
            // Three kinds are not cached: code with counters, whose addresses hold for one process;
            // a failure, which may not come again; and what an allow-list accepts unread, since the
            // key does not cover those entries.
            let is_placed = examination.placement.is_some() && borrower.is_satisfied();
            let Scan { unanalysed, accepted, .. } = &examination.scan;
            if (is_placed || !borrower.has_asked()) && unanalysed.is_empty() && accepted.is_empty()
            {
                self.cache.put(&key, &examination);
            }
            examination
        });
        if let Some(placement) = examination.placement.take() {
            borrower().register_sites(placement);
        }
        (examination, was_cached)
    }

    /// Whether the passes can wait for each kernel's first launch. We must then know which part the
    /// driver has picked. It tells only an SM number, so no two parts may share one.
    fn may_defer(&self, Selection { parts, obstacles }: &Selection) -> bool {
        let waits = match self.options.rewrite {
            Some(rewrite) => rewrite == Rewrite::AtLaunch,
            None => self.engine.only_instruments(),
        };
        let targets: BTreeSet<_> = parts.iter().map(|part| part.entry.sm().number).collect();
        waits && obstacles.is_empty() && targets.len() == parts.len()
    }
}

fn fingerprint(Options { policy, tool, .. }: &Options, engine: &dyn Engine) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new_keyed(&engine.fingerprint());
    hasher.update(&[policy.enforces(), policy.neutralizes(), tool.is_some()].map(u8::from));
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    // Builds between two releases share a version number.
    if let Ok(build) = env::current_exe().and_then(fs::metadata) {
        hasher.update(&build.size().to_le_bytes()).update(&build.mtime().to_le_bytes());
    }
    hasher.finalize().into()
}

enum Decision {
    /// The driver gets the program's own argument.
    Forward,
    /// As `Forward`, though we had other code for it. This says why.
    Revert(String),
    Replace(Vec<u8>),
    Refuse(String),
    Fail(Status),
}

impl Load<'_> {
    /// Judges the image and has the shim act on that. Returns what the program is to get.
    pub fn serve(&self, judge: &Judge, shim: &Conversation) -> io::Result<Status> {
        let image = self.image.as_deref().map(|bytes| (bytes, blake3::hash(bytes)));
        let hash = image.map(|(_, hash)| hash.to_hex());
        let hash = hash.as_deref();
        let selection = match image {
            Some((bytes, hash)) => Selection::of(bytes, hash, &self.destination, shim)?,
            None => Selection::obstructed("it declares a size that its memory does not have"),
        };
        let task = judge.task(judge.may_defer(&selection));
        let Selection { parts, obstacles } = selection;
        let (entries, mut judged): (Vec<_>, Vec<_>) =
            parts.iter().map(|part| judge_part(part, self, judge, task, shim)).unzip();
        judged.extend(obstacles.iter().map(|obstacle| Judged::of_obstacle(obstacle, hash)));
        judge.journal.judged(self, hash, &judged);
        self.capture(judge, hash, &parts, &judged);

        let decision = self.decide(judge, &parts, entries, &obstacles, &judged);
        let (replacement, action, reason) = match decision {
            Decision::Forward => (None, Action::Loaded, None),
            Decision::Revert(why) => {
                (None, Action::Loaded, Some(format!("the driver got the original code: {why}")))
            }
            Decision::Replace(bytes) => (Some(bytes), action_of(&judged), None),
            Decision::Refuse(reason) => {
                judge.journal.loaded(
                    self,
                    hash,
                    Action::Refused,
                    Some(NOT_PERMITTED),
                    Some(&reason),
                );
                return Ok(NOT_PERMITTED);
            }
            Decision::Fail(status) => {
                judge.journal.loaded(self, hash, Action::Failed, Some(status), None);
                return Ok(status);
            }
        };
        let defers = judge.deferrals.keep(self.number, &parts, &judged);
        let status = self.order_load(judge, shim, replacement, &judged, defers);
        let result = status.as_ref().ok().copied();
        if let (Action::Rewritten, Some(status @ 1..)) = (action, result) {
            judge.journal.rewrite_rejected(self.pid, hash, status);
        }
        let action = if result == Some(SUCCESS) { action } else { Action::Failed };
        judge.journal.loaded(self, hash, action, result, reason.as_deref());
        status
    }

    fn decide(
        &self,
        judge: &Judge,
        parts: &[Part],
        entries: Vec<Result<Entry, Problem>>,
        obstacles: &[Obstacle],
        judged: &[Judged],
    ) -> Decision {
        let examinations = || judged.iter().map(|it| &it.examination);
        let enforces = judge.options.policy.enforces();
        if enforces {
            if let Some(objection) = examinations().find_map(|it| it.objection.clone()) {
                return Decision::Refuse(objection);
            }
            if let Some(gap) = examinations().find_map(|it| it.gaps().next())
                && !judge.options.allow_incomplete
            {
                let linker_error = obstacles.iter().find_map(|obstacle| obstacle.status);
                return linker_error.map_or_else(|| Decision::Refuse(gap), Decision::Fail);
            }
            if judged.is_empty() {
                return Decision::Fail(NO_BINARY_FOR_GPU);
            }
        }
        let is_compiled = parts.iter().any(|part| part.is_compiled);
        let is_changed = is_compiled || judged.iter().any(|it| it.is_changed);
        // A new image would lack what we could not read. An enforcing policy accepts that loss to keep
        // its changes. An audit must not take code from the program, and so drops the changes.
        match obstacles.first() {
            Some(obstacle) if is_changed && !enforces => {
                return Decision::Revert(obstacle.reason.clone());
            }
            obstacle if !is_changed && (!enforces || obstacle.is_some()) => {
                return Decision::Forward;
            }
            _ => {}
        }
        match self.assemble(entries, is_compiled) {
            Ok(bytes) => Decision::Replace(bytes),
            Err(problem) if enforces => Decision::Refuse(problem.to_string()),
            Err(problem) => Decision::Revert(problem.to_string()),
        }
    }

    /// An image of `entries` alone: no PTX is left for the driver to prefer.
    fn assemble(
        &self,
        entries: Vec<Result<Entry, Problem>>,
        is_compiled: bool,
    ) -> Result<Vec<u8>, Problem> {
        let entries = entries.into_iter().collect::<Result<Vec<_>, _>>()?;
        let was_fatbin = self.image.as_deref().map(Format::of) == Some(Format::Fatbin);
        match &entries[..] {
            // A driver that is forced to compile PTX takes no cubin from a fatbin.
            [only] if !was_fatbin || is_compiled && self.destination.forces_ptx => only.load(),
            _ => Fatbin { entries }.to_bytes(),
        }
    }

    fn order_load(
        &self,
        judge: &Judge,
        shim: &Conversation,
        replacement: Option<Vec<u8>>,
        judged: &[Judged],
        defers: bool,
    ) -> io::Result<Status> {
        let examinations = || judged.iter().map(|it| &it.examination);
        let flagged = examinations().flat_map(|it| &it.scan.findings).map(|it| it.function.clone());
        let blocks = judge.options.policy == Policy::Block;
        let blocked = examinations().filter(|_| blocks).flat_map(|it| it.neutralized.clone());
        let order = Order::Load {
            load: self.number,
            image: replacement.map(Cow::from),
            flagged: flagged.collect(),
            blocked: blocked.collect(),
            variables: examinations().flat_map(|it| it.scan.variables.clone()).collect(),
            defers,
        };
        shim.ask_for_status(&order)
    }

    /// Stores the image as the program gave it, and each cubin that was compiled from it.
    fn capture(&self, judge: &Judge, hash: Option<&str>, parts: &[Part], judged: &[Judged]) {
        let (Some(capture), Some(bytes), Some(image)) = (&judge.capture, &self.image, hash) else {
            return;
        };
        capture.store(bytes, &self.describe(image, Format::of(bytes), judged));
        for (part, judged) in parts.iter().zip(judged).filter(|(part, _)| part.is_compiled) {
            let Ok(cubin) = part.entry.load() else { continue };
            let own = blake3::hash(&cubin).to_hex();
            let description = self.describe(&own, Format::Cubin, std::slice::from_ref(judged));
            capture.store(&cubin, &Description { compiled_from: hash, ..description });
        }
    }

    fn describe<'a>(
        &'a self,
        image: &'a str,
        form: Format,
        judged: &'a [Judged],
    ) -> Description<'a> {
        let kernels = judged.iter().flat_map(|it| &it.examination.scan.kernels);
        let mut kernels: Vec<_> = kernels.map(String::as_str).collect();
        kernels.sort_unstable();
        kernels.dedup();
        Description {
            image,
            kind: form.extension(),
            sm: judged.iter().filter_map(|it| it.sm).collect(),
            kernels,
            verdict: verdict_of(judged.iter().map(|it| &it.examination)),
            call: &self.call,
            pid: self.pid,
            path: self.path.as_deref(),
            compiled_from: None,
        }
    }
}

fn action_of(judged: &[Judged]) -> Action {
    if judged.iter().any(|it| !it.examination.neutralized.is_empty()) {
        Action::Neutralized
    } else if judged.iter().any(|it| it.is_changed) {
        Action::Rewritten
    } else {
        Action::Loaded
    }
}

/// Examines `part`, unless the cache has that. Returns the entry that the driver is to get for it.
fn judge_part(
    part: &Part,
    load: &Load,
    judge: &Judge,
    task: Task,
    shim: &Conversation,
) -> (Result<Entry, Problem>, Judged) {
    let mut inputs = vec![part.hash.as_ref().map_or(&[][..], Hash::as_slice)];
    inputs.push(if task.may_defer { b"at launch" } else { b"at load" });
    inputs.extend(judge.options.kernels.iter().map(String::as_bytes));
    let key = judge.key(&inputs);
    let borrower = || Borrower::new(judge, shim, load.pid, load.number, key);
    let (mut examination, was_cached) = judge.examine(borrower, |memory| match part.entry.load() {
        Ok(cubin) => Examination::of(&cubin, task, memory),
        Err(problem) => (Examination::unanalysed(problem), Watches::default()),
    });
    let is_changed = examination.replacement.is_some();
    let sm = examination.scan.sm.or(Some(part.entry.sm()));
    let entry = match examination.replacement.take() {
        Some(cubin) => part.entry.with_image(cubin),
        None => Ok(part.entry.clone()),
    };
    (entry, Judged { key, sm, was_cached, is_changed, examination: examination.into() })
}

fn examine_afresh(
    borrower: &Borrower,
    work: impl FnOnce(&Borrower) -> (Examination, Watches),
) -> Examination {
    match panic::catch_unwind(AssertUnwindSafe(|| work(borrower))) {
        Ok((examination, watches)) => {
            Examination { placement: borrower.finish(watches), ..examination }
        }
        Err(_) => {
            // A match may have been found before the panic, so `--on-incomplete allow` must not pass it.
            let reason = "sass2mlir failed on it";
            Examination { objection: Some(reason.into()), ..Examination::unanalysed(reason) }
        }
    }
}
