//! The lines of the log.

use sass_common::Sm;
use sass_protocol::Status;
use sass_scan::Finding;
use sass_signatures::Level;
use serde::Serialize;

use crate::{Policy, Summary, counts::Counts, examination::Verdict, load::Action};

/// A line of the log. Fields may be added; none may go or change its meaning.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event<'a> {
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
        accepted: &'a [String],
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
        action: LaunchAction,
    },
    NotDeferred {
        image: Option<&'a str>,
        kernels: usize,
        reason: &'a str,
    },
    Prepared {
        pid: u32,
        call: &'a str,
        image: Option<&'a str>,
        kernel: &'a str,
        cached: bool,
        blocked: bool,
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
pub enum LaunchAction {
    Launched,
    Neutralized,
    Blocked,
}
