//! The variables and the ring that a process has for the tools of the `call` pass.

use std::sync::Arc;

use sass_link::{Error, Process, Records, Result, Results, Site, Variable, ring};
use sass_protocol::{Answer, Order, SUCCESS};
use sass_rewrite::Memory;

use crate::{conversation::Conversation, system::SharedWords};

/// For how many milliseconds a kernel waits while nothing takes its records.
const PATIENCE: u32 = 10_000;
/// Variables are aligned for the widest access.
const ALIGNMENT: u64 = 16;

pub struct Tools {
    pub results: Results,
    /// The path by which the process opens the ring.
    ring: Option<String>,
}

impl Tools {
    pub fn new(records: Arc<Records>, pid: u32) -> Self {
        Self { results: Results::new(records, Some(pid)), ring: None }
    }
}

/// The tools of a process, during a conversation with it.
pub struct Lender<'a> {
    pub tools: &'a mut Tools,
    pub memory: &'a dyn Memory,
    pub shim: &'a Conversation,
}

impl Process for Lender<'_> {
    fn place(&mut self, variable: &Variable) -> Result<u64> {
        self.tools.results.place(variable, || {
            let start = self.memory.reserve((variable.size + ALIGNMENT) as usize);
            let start =
                start.ok_or(Error::Process("the tool's variables got no device memory".into()))?;
            let (address, bytes) =
                (start.next_multiple_of(ALIGNMENT), variable.initial.as_slice().into());
            if variable.initial.is_empty() {
                return Ok(address);
            }
            match self.shim.ask_for_status(&Order::WriteMemory { address, bytes })? {
                SUCCESS => Ok(address),
                status => Err(Error::Process(format!(
                    "the tool's variables were not set (error {status})"
                ))),
            }
        })
    }

    /// The process is asked each time, since a reset makes its GPU forget the ring.
    fn ring(&mut self) -> Result<u64> {
        let path = match &self.tools.ring {
            Some(path) => path.clone(),
            None => {
                let words = SharedWords::new(ring::WORDS)?;
                let path = words.path();
                self.tools.results.listen(words, PATIENCE)?;
                self.tools.ring.insert(path).clone()
            }
        };
        match self.shim.ask(&Order::ShareMemory { path })? {
            Answer::Memory { address, .. } => Ok(address),
            Answer::Status { status } => Err(Error::Process(format!(
                "the GPU cannot reach the ring of records (error {status})"
            ))),
            _ => Err(Error::Io(std::io::ErrorKind::InvalidData.into())),
        }
    }

    fn number(&mut self, sites: Vec<Site>) -> Result<u32> {
        Ok(self.tools.results.number(&sites))
    }
}
