//! The checker of data races.
//!
//! The `races` pass has kernels write a trace, and [`sass_races`] analyses each process's as it runs.

mod error;

use std::{
    collections::HashMap,
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
};

use sass_intercept::Sites;
use sass_races::{Outcome, Point, Trace};
use sass_rewrite::Site;

pub use self::error::{DivergentBarrier, Race};
use crate::{
    checker::Checker,
    findings::{Error, Findings, Origin},
};

#[derive(Debug, Default)]
pub struct RaceChecker {
    /// Each with its process.
    analyses: Mutex<Vec<(u32, JoinHandle<Outcome>)>>,
    /// By process.
    sites: Mutex<HashMap<u32, SiteTable>>,
    has_ended: Arc<AtomicBool>,
}

/// Each site with its function, by the lower half of its address.
type SiteTable = HashMap<u32, (Arc<str>, Site)>;

impl Checker for RaceChecker {
    fn passes(&self) -> String {
        "[[pass]]\nname = 'races'\nmode = 'apply'".into()
    }

    fn shim(&self) -> &'static [u8] {
        sass_races::SHIM
    }

    fn argument(&self) -> u32 {
        0
    }

    fn own_bytes(&self) -> u64 {
        sass_trace::device::BYTES.into()
    }

    fn placed(&self, pid: u32, all: &[Sites]) {
        let mut tables = lock(&self.sites);
        for Sites { function, sites } in all {
            let function = Arc::<str>::from(function.as_str());
            let entries =
                sites.iter().map(|it| (it.address as u32, (function.clone(), it.clone())));
            tables.entry(pid).or_default().extend(entries);
        }
    }

    /// The only call that is recorded is the one that makes a trace, with the file's descriptor.
    fn call_record(&self, pid: u32, _: &str, record: &[u8], findings: &mut Findings) {
        let Some(&descriptor) = record.first_chunk() else { return };
        let has_ended = self.has_ended.clone();
        let analysis = Trace::open(pid, u32::from_le_bytes(descriptor)).and_then(|trace| {
            let process = Path::new("/proc").join(pid.to_string());
            let has_ended = move || has_ended.load(SeqCst) || !process.exists();
            let budget = sass_races::shadow_budget();
            thread::Builder::new()
                .spawn(move || sass_races::analyse(trace.words(), budget, has_ended))
        });
        match analysis {
            Ok(analysis) => lock(&self.analyses).push((pid, analysis)),
            Err(cause) => findings.add_gap(pid, &format!("its trace could not be read: {cause}")),
        }
    }

    fn finish(&self, findings: &mut Findings) {
        self.has_ended.store(true, SeqCst);
        for (pid, analysis) in std::mem::take(&mut *lock(&self.analyses)) {
            match analysis.join() {
                Ok(it) => report(pid, &it, lock(&self.sites).entry(pid).or_default(), findings),
                Err(_) => findings.add_gap(pid, "the analysis of its trace failed"),
            }
        }
    }
}

fn report(pid: u32, outcome: &Outcome, sites: &SiteTable, findings: &mut Findings) {
    let origins = |points: [Point; 2]| {
        let [first, second] = points.map(|Point { site, thread, block }| {
            sites.get(&site).map(|(function, site)| Origin::of_site(function, site, thread, block))
        });
        Some([first?, second?])
    };
    let lists = [(&outcome.races, false), (&outcome.same_value_races, true)];
    let races = lists.into_iter().flat_map(|(races, is_same_value)| {
        races.iter().map(move |race| {
            let origins = origins(race.parties.map(|it| it.point))?;
            Some(Race::new(pid, race, origins, is_same_value).map(Error::Race))
        })
    });
    let divergences = outcome.divergences.iter().map(|it| {
        let origins = origins([it.barrier, it.other])?;
        Some(DivergentBarrier::new(pid, it, origins).map(Error::DivergentBarrier))
    });
    let mut errors = Vec::new();
    for error in divergences.chain(races) {
        match error {
            Some(error) => errors.extend(error),
            None => findings.add_gap(pid, &sass_races::Gap::Damage.to_string()),
        }
    }
    errors.sort_by(|a, b| a.origins()[0].place().0.cmp(b.origins()[0].place().0));
    errors.into_iter().for_each(|error| findings.add(error));
    outcome.gaps.iter().for_each(|gap| findings.add_gap(pid, &gap.to_string()));
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
