//! Judges a PTX module: by its text where that rules out every finding, and else by compiling it.

use sass_common::Sm;
use sass_container::{ImageKind, Selection};
use sass_signatures::{Doubt, ptx_exports_functions};

use crate::{ImageReport, Scanner};

/// Compiles PTX for a target to a cubin, or says why it cannot.
pub type PtxCompiler<'a> = dyn Fn(&[u8], Sm, Linkage) -> Result<Vec<u8>, String> + Sync + 'a;

/// What a PTX module is compiled as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// A whole program, as a driver loads it. Functions that its kernels do not call are dropped.
    Program,
    /// An object for a linker, which may call other modules and be called by them.
    Object,
}

impl Scanner<'_> {
    /// Judges the PTX `module` by its text, for each supported GPU that can compile `target`. The
    /// report is clean where no rule can hold, and unanalysed otherwise. It has no findings.
    pub fn screen_ptx(&self, module: &[u8], target: Sm) -> ImageReport {
        self.judge_ptx(module, target, &[], None)
    }

    /// As [`screen_ptx`](Self::screen_ptx), for `gpus` alone if there are any. What the text leaves
    /// in doubt is compiled, if there is a `compiler`.
    pub(crate) fn judge_ptx(
        &self,
        module: &[u8],
        target: Sm,
        gpus: &[Sm],
        compiler: Option<&PtxCompiler>,
    ) -> ImageReport {
        let targets = self.compilation_targets(target, gpus);
        // A rule for later GPUs alone must see the module compiled for one of those, and each GPU
        // that the user names gets code of its own.
        let (mut wanted, mut doubts) = (Vec::<Sm>::new(), self.rules().screen_ptx(module));
        doubts.retain(|doubt| {
            let applicable = targets.iter().filter(|&&sm| doubt.rule.applies_to(sm));
            let known = wanted.len();
            wanted.extend(applicable.take(gpus.len().max(1)));
            wanted.len() > known
        });
        let Some(Doubt { rule, cause, .. }) = doubts.first() else {
            return ImageReport { sm: Some(target), is_cleared_ptx: true, ..Default::default() };
        };
        let Some(compile) = compiler else {
            let reason = format!("{} may hold once it is compiled (see --ptxas)", rule.id);
            let detail = cause.as_ref().map(ToString::to_string);
            return ImageReport { detail, ..ImageReport::unanalysed(Some(target), reason) };
        };
        wanted.sort();
        wanted.dedup();
        let reports = wanted.into_iter().map(|sm| {
            let scan = |linkage| compile(module, sm, linkage).map(|cubin| self.scan_cubin(&cubin));
            let object = || {
                scan(Linkage::Object)
                    .unwrap_or_else(|why| ImageReport::unanalysed(Some(target), why))
            };
            match scan(Linkage::Program) {
                Ok(report) if ptx_exports_functions(module) => report.merged(object()),
                Ok(report) => report,
                Err(_) => object(),
            }
        });
        reports.reduce(ImageReport::merged).expect("each doubt has a target")
    }

    /// The targets that drivers may compile a module for, oldest first. Those before Turing come
    /// last, since a recent ptxas refuses them. Each keeps the `a` or `f` of `target`, without
    /// which the module would not compile.
    fn compilation_targets(&self, target: Sm, named: &[Sm]) -> Vec<Sm> {
        let mut gpus = if named.is_empty() { self.catalog().targets() } else { named.into() };
        gpus.retain(|&gpu| Selection::Gpu(gpu).admits_target(ImageKind::Ptx, target));
        if named.is_empty() && (gpus.is_empty() || self.catalog().table(target).is_ok()) {
            gpus.retain(|gpu| gpu.number != target.number);
            gpus.insert(0, target);
        }
        gpus.sort_by_key(|gpu| gpu.is_before_turing());
        gpus.into_iter().map(|gpu| gpu.with(target.variant)).collect()
    }
}
