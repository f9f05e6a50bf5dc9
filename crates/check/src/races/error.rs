//! The reports of races and of divergent barriers.

use std::fmt;

use sass_races::{Divergence, Lack, Operation, Scope, Space};
use serde::Serialize;

use crate::findings::{Hex, Origin};

/// The folder of libcu++ whose loads and stores are those of `cuda::atomic`.
const ATOMICS: &str = "/__atomic/";

#[derive(Clone, Debug, Serialize)]
pub struct Race {
    pub kind: &'static str,
    pid: u32,
    space: Space,
    /// In shared memory, as the machine code counts it.
    address: Hex,
    accesses: [Access; 2],
    lacks: Lack,
}

#[derive(Clone, Debug, Serialize)]
struct Access {
    operation: Operation,
    bytes: u32,
    scope: Option<Scope>,
    #[serde(flatten)]
    origin: Origin,
}

#[derive(Clone, Debug, Serialize)]
pub struct DivergentBarrier {
    kind: &'static str,
    pid: u32,
    barrier: Origin,
    /// Another barrier, or an access that the other thread reached without this one.
    other: Origin,
    other_is_barrier: bool,
}

impl Race {
    pub const KIND: &str = "race";
    pub const SAME_VALUE: &str = "same-value-race";

    /// None if both accesses are strong ones of shared memory. Machine code does not mark those, but
    /// a source line in `cuda::atomic` does.
    pub fn new(
        pid: u32,
        race: &sass_races::Race,
        origins: [Origin; 2],
        is_same_value: bool,
    ) -> Option<Self> {
        let &sass_races::Race { space, address, parties, lack, .. } = race;
        let [first, second] = origins;
        let accesses = [(parties[0], first), (parties[1], second)].map(|(party, origin)| Access {
            operation: party.operation,
            bytes: party.bytes,
            scope: party.scope,
            origin,
        });
        let is_strong = |it: &Access| {
            it.scope.is_some() || it.origin.source().is_some_and(|(file, _)| file.contains(ATOMICS))
        };
        let kind = if is_same_value { Self::SAME_VALUE } else { Self::KIND };
        (space == Space::Global || !accesses.iter().all(is_strong)).then_some(Self {
            kind,
            pid,
            space,
            address: Hex(address),
            accesses,
            lacks: lack,
        })
    }

    pub fn origins(&self) -> [&Origin; 2] {
        self.accesses.each_ref().map(|it| &it.origin)
    }

    /// An unrolled loop makes many instructions of one line, and one report does for all.
    pub fn repeats(&self, earlier: &Self) -> bool {
        let ([a, b], [c, d]) = (&self.accesses, &earlier.accesses);
        let is_like =
            |a: &Access, b: &Access| a.operation == b.operation && a.origin.is_same_line(&b.origin);
        (self.kind, self.space) == (earlier.kind, earlier.space)
            && (is_like(a, c) && is_like(b, d) || is_like(a, d) && is_like(b, c))
    }
}

impl DivergentBarrier {
    pub const KIND: &str = "divergent-barrier";

    /// The compiler may duplicate a barrier. So threads that wait at two different instructions are
    /// reported only if those come from two lines of one source file.
    pub fn new(pid: u32, divergence: &Divergence, [barrier, other]: [Origin; 2]) -> Option<Self> {
        let are_two =
            barrier.source().zip(other.source()).is_some_and(|(a, b)| a.0 == b.0 && a.1 != b.1);
        let other_is_barrier = divergence.is_at_barrier;
        (are_two || !other_is_barrier).then_some(Self {
            kind: Self::KIND,
            pid,
            barrier,
            other,
            other_is_barrier,
        })
    }

    pub fn origins(&self) -> [&Origin; 2] {
        [&self.barrier, &self.other]
    }

    pub fn repeats(&self, earlier: &Self) -> bool {
        self.barrier.is_same_line(&earlier.barrier)
    }
}

impl fmt::Display for Race {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, pid, space, address: Hex(address), accesses: [first, second], lacks } =
            self;
        let title = if *kind == Self::KIND { "race" } else { "warning: race to write one value" };
        let space = if *space == Space::Shared { "shared" } else { "global" };
        writeln!(f, "{title}: {space} memory at {address:#x}, in process {pid}")?;
        write!(f, "  {first}\n  {second}\n  It lacks {lacks}.")
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operation = match self.operation {
            Operation::Read => "read",
            Operation::Write => "write",
            Operation::Atomic => "atomic",
            Operation::AsyncCopy => "asynchronous copy",
        };
        let scope = match self.scope {
            None => "",
            Some(Scope::Block) => " of block scope",
            Some(Scope::Device) => " of device scope",
        };
        write!(f, "{}-byte {operation}{scope} by {}", self.bytes, indented(&self.origin))
    }
}

impl fmt::Display for DivergentBarrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let other =
            if self.other_is_barrier { "another barrier" } else { "passed by, on the way to" };
        writeln!(
            f,
            "divergent barrier: only some threads of a block reach it, in process {}",
            self.pid
        )?;
        write!(f, "  reached: {}\n  {other}: {}", indented(&self.barrier), indented(&self.other))
    }
}

fn indented(origin: &Origin) -> String {
    origin.to_string().replace('\n', "\n  ")
}
