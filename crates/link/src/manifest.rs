//! What a cubin that was rewritten offline expects of the process that runs it.

use sass_cubin::Cubin;
use serde::{Deserialize, Serialize};

use crate::{Error, Process, Result, Site, Variable};

const VERSION: u32 = 1;
/// The address of the ring, below all the emulator's own buffers. The variables follow, [`SPACING`]
/// apart.
const RING: u64 = 1 << 43;
const SPACING: u64 = 1 << 32;
const MOST_VARIABLES: usize = 1024;

/// The variables, ring and sites of the tools in one cubin.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    variables: Vec<Variable>,
    has_ring: bool,
    sites: Vec<Site>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

impl Manifest {
    /// The section of a cubin that holds its manifest.
    pub const SECTION: &str = ".sass2mlir.tools";

    /// The manifest of `cubin`, which is empty if no tool was linked into it.
    pub fn of(cubin: &Cubin) -> Result<Self> {
        let Some(section) = cubin.section_named(Self::SECTION) else { return Ok(Self::default()) };
        let damaged = |cause: serde_json::Error| Error::Manifest(cause.to_string());
        let stored: Versioned<serde_json::Value> =
            serde_json::from_slice(section.data).map_err(damaged)?;
        if stored.version != VERSION {
            return Err(Error::Manifest(format!("this release reads version {VERSION} only")));
        }
        let Self { variables, has_ring, sites } =
            serde_json::from_value(stored.content).map_err(damaged)?;
        let mut this = Self { variables: Vec::new(), has_ring, sites };
        variables.iter().try_for_each(|it| this.place(it).map(drop))?;
        Ok(this)
    }

    /// The contents of its section.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(&Versioned { version: VERSION, content: self })
            .expect("its keys are names")
    }

    /// Each variable, with its address.
    pub fn variables(&self) -> impl Iterator<Item = (&Variable, u64)> {
        self.variables.iter().enumerate().map(|(index, it)| (it, address_of(index)))
    }

    /// The address of the ring, if a tool sends records.
    pub fn ring_address(&self) -> Option<u64> {
        self.has_ring.then_some(RING)
    }

    /// The sites, by number.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }
}

fn address_of(index: usize) -> u64 {
    RING + SPACING * (index as u64 + 1)
}

impl Process for Manifest {
    fn place(&mut self, variable: &Variable) -> Result<u64> {
        if let Some(index) = variable.find(self.variables.iter())? {
            return Ok(address_of(index));
        }
        if self.variables.len() == MOST_VARIABLES {
            return Err(Error::Unsupported(format!("have more than {MOST_VARIABLES} variables")));
        }
        self.variables.push(variable.clone());
        Ok(address_of(self.variables.len() - 1))
    }

    fn ring(&mut self) -> Result<u64> {
        self.has_ring = true;
        Ok(RING)
    }

    fn number(&mut self, sites: Vec<Site>) -> Result<u32> {
        let first = self.sites.len() as u32;
        self.sites.extend(sites);
        Ok(first)
    }
}
