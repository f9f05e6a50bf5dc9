//! Runs the passes on a kernel when it is first used, and has the shim load the result.
//!
//! The driver has the program's image as the policy passed it. A kernel's *substitute* is an
//! [excerpt](sass_excerpt) of those same bytes, rewritten, and bound to the variables of that image.

use std::{
    collections::HashMap,
    io, iter,
    sync::{Arc, Mutex, OnceLock},
};

use blake3::Hash;
use sass_container::Entry;
use sass_cubin::{Cubin, FunctionKind};
use sass_excerpt::Excerpt;
use sass_protocol::{Answer, NOT_PERMITTED, Order, SUCCESS, Status};

use crate::{
    Engine, PassReport,
    arenas::Borrower,
    conversation::Conversation,
    examination::{Examination, Timing},
    judge::Judge,
    load::Judged,
    lock::lock,
    selection::Part,
};

/// The cubins whose kernels still wait for the passes.
#[derive(Default)]
pub struct Deferrals {
    /// All the cubins of each such load.
    by_load: Mutex<HashMap<u64, Vec<Arc<DeferredCubin>>>>,
    /// The same by their key in the cache, so that the processes of a parallel job share one copy.
    by_key: Mutex<HashMap<Hash, Arc<DeferredCubin>>>,
}

struct DeferredCubin {
    entry: Entry,
    examination: Arc<Examination>,
    /// The cubin as the policy passed it. Most are never unpacked again.
    passed: OnceLock<Result<Vec<u8>, String>>,
}

impl Deferrals {
    /// Keeps the `parts` of a load if any kernel of theirs waits, and returns whether one does.
    pub fn keep(&self, load: u64, parts: &[Part], judged: &[Judged]) -> bool {
        let waits = |it: &Judged| matches!(it.examination.timing, Timing::AtLaunch { .. });
        if !judged.iter().any(waits) {
            return false;
        }
        let kept = iter::zip(parts, judged).map(|(part, Judged { key, examination, .. })| {
            let (entry, examination) = (part.entry.clone(), examination.clone());
            let new = || Arc::new(DeferredCubin { entry, examination, passed: OnceLock::new() });
            lock(&self.by_key).entry(*key).or_insert_with(new).clone()
        });
        let kept = kept.collect();
        lock(&self.by_load).insert(load, kept);
        true
    }

    /// The cubin of `load` that the driver has picked.
    fn picked(&self, load: u64, sm: Option<u16>) -> Option<Arc<DeferredCubin>> {
        match &lock(&self.by_load).get(&load)?[..] {
            [only] => Some(only.clone()),
            all => all.iter().find(|it| Some(it.entry.sm().number) == sm).cloned(),
        }
    }
}

impl DeferredCubin {
    fn excerpt(&self, kernel: &str, engine: &dyn Engine) -> Result<Excerpt, String> {
        let neutralized = &self.examination.neutralized;
        let passed = self.passed.get_or_init(|| {
            let cubin = self.entry.load().map_err(|problem| problem.to_string())?;
            if neutralized.is_empty() { Ok(cubin) } else { engine.neutralize(&cubin, neutralized) }
        });
        let cubin = Cubin::parse(passed.as_ref()?).map_err(|error| error.to_string())?;
        let mut kernels = cubin.functions().filter(|it| it.kind() == FunctionKind::Kernel);
        let kernel =
            kernels.find(|it| it.name() == kernel).ok_or("its cubin has no such kernel")?;
        Ok(sass_excerpt::cut(kernel))
    }
}

/// A kernel that a process is about to use in some context, for the first time.
pub struct FirstUse {
    pub pid: u32,
    pub call: String,
    pub load: u64,
    pub kernel: String,
    /// The target of the cubin that the driver has picked.
    pub sm: Option<u16>,
}

impl FirstUse {
    /// Has the shim load the kernel's substitute, if it needs one. Returns an error for the program
    /// where the kernel may not run.
    pub fn serve(&self, judge: &Judge, shim: &Conversation) -> io::Result<Status> {
        let picked = judge.deferrals.picked(self.load, self.sm);
        let waits = picked.as_ref().is_none_or(|it| it.examination.timing.defers(&self.kernel));
        if !waits || !judge.task(true).kernels.takes(&self.kernel) {
            return Ok(SUCCESS);
        }
        let picked = picked.ok_or("the driver did not say which cubin it has picked".to_owned());
        let (examination, was_cached) =
            match picked.and_then(|it| it.excerpt(&self.kernel, &*judge.engine)) {
                Ok(excerpt) => self.substitute(judge, shim, &excerpt)?,
                Err(cause) => (failed(cause), false),
            };
        let objection = self.objection(judge, &examination);
        judge.journal.prepared(self, examination.passes, was_cached, objection.as_deref());
        Ok(if objection.is_some() { NOT_PERMITTED } else { SUCCESS })
    }

    fn substitute(
        &self,
        judge: &Judge,
        shim: &Conversation,
        excerpt: &Excerpt,
    ) -> io::Result<(Examination, bool)> {
        let key = judge.key(&[&excerpt.cubin, b"an excerpt"]);
        let borrower = || Borrower::new(judge, shim, self.pid, self.load, key);
        let (mut examination, was_cached) = judge.examine(borrower, |memory| {
            let (mut it, watches) =
                Examination::of_excerpt(&excerpt.cubin, judge.task(false), memory);
            // Binding drops the line tables, which cover all kernels of the original cubin and would
            // fill the cache. The variables get their addresses later, in `load`.
            it.replacement =
                it.replacement.map(|cubin| bind(&cubin, &HashMap::new()).unwrap_or(cubin));
            (it, watches)
        });
        if self.objection(judge, &examination).is_none()
            && let Some(cubin) = examination.replacement.take()
            && let Err(cause) = load(shim, &cubin, excerpt, &examination.scan.variables)?
        {
            examination = failed(cause);
        } else if examination.passes == PassReport::default() {
            // After a panic the report is empty, and the objection is the only reason that there is.
            examination.passes.failure = examination.objection.clone();
        }
        Ok((examination, was_cached))
    }

    /// Why an enforcing policy keeps the kernel from running, as it would have refused its image.
    fn objection(&self, judge: &Judge, examination: &Examination) -> Option<String> {
        let gap = || examination.gaps().next().filter(|_| !judge.options.allow_incomplete);
        examination.objection.clone().or_else(gap).filter(|_| judge.options.policy.enforces())
    }
}

fn failed(cause: String) -> Examination {
    Examination { passes: PassReport::failed(cause.clone()), ..Examination::unanalysed(cause) }
}

fn bind(cubin: &[u8], addresses: &HashMap<&str, u64>) -> Result<Vec<u8>, String> {
    let cubin = Cubin::parse(cubin).map_err(|error| error.to_string())?;
    Ok(sass_excerpt::bind(&cubin, addresses))
}

/// Binds `cubin`, which the passes made of `excerpt`, and has the shim load it.
fn load(
    shim: &Conversation,
    cubin: &[u8],
    excerpt: &Excerpt,
    own_variables: &[String],
) -> io::Result<Result<(), String>> {
    let variables = &excerpt.variables;
    let Answer::Addresses { addresses } =
        shim.ask(&Order::Locate { variables: variables.clone() })?
    else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let located = iter::zip(variables, addresses).map(|(name, address)| {
        let lost = || format!("the driver does not find {name}, so it needs `--rewrite at-load`");
        Ok((name.as_str(), address.ok_or_else(lost)?))
    });
    let cubin = match located.collect::<Result<_, String>>().and_then(|it| bind(cubin, &it)) {
        Ok(cubin) => cubin.into(),
        Err(cause) => return Ok(Err(cause)),
    };
    Ok(
        match shim.ask_for_status(&Order::Substitute { cubin, variables: own_variables.into() })? {
            SUCCESS => Ok(()),
            status => Err(format!("the driver did not load it as rewritten (error {status})")),
        },
    )
}
