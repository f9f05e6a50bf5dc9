//! Applies rules to a whole program, and says which kernel each finding belongs to.
//!
//! A callee is judged as a part of each caller that it is spliced into. Only where it was not, is it
//! judged on its own, and what is found in it then passes up to those callers.

use std::{collections::BTreeMap, sync::OnceLock};

use rayon::prelude::*;
use sass_analysis::{Body, Calls, Census, Graph, Place, Program, Summaries, Target};

use crate::{
    CodeHash, Evidence, Finding, Gap, Level, Rule, Rules, Verdict,
    condition::ConditionId,
    matcher::Matcher,
    rules::{Case, Test},
};

/// A rule that holds for one routine.
struct Found {
    routine: usize,
    rule: usize,
    rank: Rank,
    message: String,
    place: Place,
    evidence: Vec<Evidence>,
}

/// What holds in the body of a routine, and the callees that are not in that body.
type Judged = (Vec<Found>, Vec<usize>);

/// A finding's level, and whether it hangs on no unknown.
type Rank = (Level, bool);

struct Scan<'a> {
    rules: &'a Rules,
    calls: &'a Calls<'a>,
    /// The rules for the program's architecture, with their indices.
    selected: Vec<(usize, &'a Rule)>,
}

pub(crate) fn scan(rules: &Rules, program: &Program<'_>) -> Verdict {
    let selected = rules.rules().iter().enumerate().filter(|(_, rule)| rule.applies_to(program.sm));
    let selected: Vec<_> = selected.collect();
    let calls = Calls::of_interest(program, |profile, census| {
        selected
            .iter()
            .flat_map(|(_, rule)| &rule.cases)
            .any(|case| rules.is_open(case, profile, census))
    });
    let scan = Scan { rules, calls: &calls, selected };
    let (tops, hashes) = (scan.tops(), OnceLock::new());
    let hash = |function: usize| hashes.get_or_init(|| CodeHash::all(&calls))[function];

    let (found, deferred) = scan.match_conditions(&tops);
    let hashed = scan.match_hashes(hash);
    let mut best = BTreeMap::new();
    for (found, graph) in [(&found, &deferred), (&hashed, calls.graph())] {
        for (top, found) in pass_up(found, graph, &tops) {
            let Some(start) = calls.start(top) else { continue };
            let name = program.functions[start.function].name_at(start.offset);
            let slot = best.entry((start.function, name, found.rule)).or_insert(found);
            *slot = std::cmp::max_by_key(found, *slot, |it| it.rank);
        }
    }
    let findings = best.into_iter().map(|((function, name, rule), found)| Finding {
        rule: rules.rules()[rule].id.clone(),
        level: found.rank.0,
        function,
        name: name.to_owned(),
        code_hash: hash(function),
        message: found.message.clone(),
        place: found.place,
        evidence: found.evidence.clone(),
    });
    let gaps = (0..program.functions.len()).filter_map(|function| {
        calls
            .obstacle(function)
            .map(|(offset, cause)| Gap { place: Place { function, offset }, cause })
    });
    Verdict { findings: findings.collect(), gaps: gaps.collect() }
}

/// For each of `tops` and each rule, the best of what was found in the routines that it reaches.
fn pass_up<'f>(found: &'f [Found], graph: &Graph, tops: &[usize]) -> Vec<(usize, &'f Found)> {
    let mut by_rule: BTreeMap<_, Vec<_>> = BTreeMap::new();
    found.iter().for_each(|it| by_rule.entry(it.rule).or_default().push(it));
    let mut passed = Vec::new();
    for found in by_rule.into_values() {
        let better = |best: &mut Option<&'f Found>, other: &Option<&'f Found>| {
            *best = std::cmp::max_by_key(*other, *best, |it| it.map(|it| it.rank));
        };
        let mut own = vec![None; graph.len()];
        found.into_iter().for_each(|it| better(&mut own[it.routine], &Some(it)));
        let best = graph.gather(own, better);
        passed.extend(tops.iter().filter_map(|&top| Some((top, best[top]?))));
    }
    passed
}

impl<'a> Scan<'a> {
    /// The routines that findings are reported for: kernels, and those that no kernel reaches.
    fn tops(&self) -> Vec<usize> {
        let all = 0..self.calls.routines().len();
        let reached =
            self.calls.graph().reachable(all.clone().filter(|&it| self.calls.is_kernel(it)));
        let is_top = |&it: &usize| {
            self.calls.is_kernel(it) || (!reached[it] && self.calls.start(it).is_some())
        };
        all.filter(is_top).collect()
    }

    /// The cases of `rule` that the mnemonics of `routine` and its callees do not rule out.
    fn open_cases(
        &self,
        rule: &'a Rule,
        routine: usize,
    ) -> impl Iterator<Item = (&'a Case, ConditionId)> {
        rule.cases.iter().filter_map(move |case| match case.test {
            Test::When(id)
                if self.rules.is_open(case, self.calls.profile(routine), &Census::default()) =>
            {
                Some((case, id))
            }
            _ => None,
        })
    }

    fn is_in_doubt(&self, routine: usize) -> bool {
        self.selected.iter().any(|(_, rule)| self.open_cases(rule, routine).next().is_some())
    }

    /// Judges `tops`, then the callees that they left out, and so on. The graph has an edge to each
    /// such callee.
    fn match_conditions(&self, tops: &[usize]) -> (Vec<Found>, Graph) {
        let count = self.calls.routines().len();
        let mut round: Vec<_> = tops.iter().copied().filter(|&it| self.is_in_doubt(it)).collect();
        let (mut found, mut edges, mut is_queued) = (Vec::new(), Vec::new(), vec![false; count]);
        round.iter().for_each(|&routine| is_queued[routine] = true);
        let mut summaries = Summaries::default();
        while !round.is_empty() {
            let judged = self.judge_all(&round, &mut summaries);
            for (caller, (own, callees)) in std::mem::take(&mut round).into_iter().zip(judged) {
                found.extend(own);
                for callee in callees.into_iter().filter(|&callee| self.is_in_doubt(callee)) {
                    edges.push((caller, callee));
                    round.extend(
                        (!std::mem::replace(&mut is_queued[callee], true)).then_some(callee),
                    );
                }
            }
        }
        (found, Graph::new(count, &edges))
    }

    /// Judges `routines` in parallel. Summaries are needed only by a body that leaves out a callee,
    /// which is rare. So they are made on first need, and then serve all later rounds too.
    fn judge_all(&self, routines: &[usize], summaries: &mut Summaries) -> Vec<Judged> {
        let each = || routines.par_iter().with_max_len(1);
        let early: Vec<_> = each().map(|&it| self.judge(it, summaries)).collect();
        if early.iter().any(Option::is_none) {
            *summaries = Summaries::new(self.calls, routines.iter().copied());
        }
        let late =
            |(&routine, early): (_, Option<_>)| early.or_else(|| self.judge(routine, summaries));
        each().zip(early).map(|it| late(it).expect("there are summaries now")).collect()
    }

    /// Gives `None` where the body leaves out a callee that `summaries` lack.
    fn judge(&self, routine: usize, summaries: &Summaries) -> Option<Judged> {
        if self.calls.start(routine).is_none() {
            return Some((Vec::new(), self.calls.graph().successors(routine).to_vec()));
        }
        let body = Body::new(self.calls, routine);
        let callees = body.calls().filter_map(|(_, target)| match target {
            Target::Routine(callee) | Target::Pointer(callee) => Some(callee),
            _ => None,
        });
        let mut callees: Vec<_> = callees.collect();
        if summaries.is_empty() && callees.iter().any(|&it| self.calls.leads_to_code(it)) {
            return None;
        }
        callees.extend(body.strays());
        let matcher = Matcher::new(&self.rules.conditions, &body, summaries);
        let found = self.selected.iter().filter_map(|&(index, rule)| {
            let mut best: Option<(Rank, _, _)> = None;
            for (case, condition) in self.open_cases(rule, routine) {
                if best.as_ref().is_none_or(|(rank, ..)| *rank < (case.level, true))
                    && let Some(hit) = matcher.best(condition)
                {
                    let rank =
                        if hit.is_certain { (case.level, true) } else { (Level::Suspect, false) };
                    best = best.filter(|(known, ..)| *known >= rank).or(Some((rank, case, hit)));
                }
            }
            let (rank, case, hit) = best?;
            let (message, place) =
                (matcher.message(&hit, &case.message, self.calls), matcher.place(&hit));
            Some(Found {
                routine,
                rule: index,
                rank,
                message,
                place,
                evidence: matcher.evidence(&hit),
            })
        });
        Some((found.collect(), callees))
    }

    fn match_hashes(&self, hash: impl Fn(usize) -> CodeHash) -> Vec<Found> {
        let mut found = Vec::new();
        for (rule, case) in self
            .selected
            .iter()
            .flat_map(|&(index, it)| it.cases.iter().map(move |case| (index, case)))
        {
            let Test::Hash(hashes) = &case.test else { continue };
            let functions = 0..self.calls.program().functions.len();
            let listed =
                functions.filter(|&function| hashes.binary_search(&hash(function)).is_ok());
            for routine in listed.filter_map(|function| self.calls.main_routine(function)) {
                let Some(place) = self.calls.start(routine) else { continue };
                let (rank, message) = ((case.level, true), case.message.fill(|_| String::new()));
                found.push(Found { routine, rule, rank, message, place, evidence: Vec::new() });
            }
        }
        found
    }
}
