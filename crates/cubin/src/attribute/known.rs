//! Every attribute that we know, and where each holds code offsets.
//!
//! The names and the forms of the values are as `cuobjdump -elf` prints them.

use self::Layout::*;
use super::AttributeKind;

/// How an attribute's value holds offsets into its function's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// It holds none.
    Plain,
    /// Records of `stride` words, each of which starts with the offset of an instruction.
    Instructions { stride: usize },
    /// Pairs of a kind and the offset of an instruction.
    Annotations,
    /// One kind, and then offsets of instructions.
    KindAndInstructions,
    /// One word for each entry of `COOP_GROUP_INSTR_OFFSETS`.
    GroupMasks,
    /// For each branch its offset, a word of flags, a count and that many targets.
    BranchTargets,
}

const OFFSETS: Option<Layout> = Some(Instructions { stride: 1 });
const PAIRS: Option<Layout> = Some(Instructions { stride: 2 });
const PLAIN: Option<Layout> = Some(Plain);
/// It may hold offsets, and we have no sample to learn its form from.
const OPAQUE: Option<Layout> = None;

/// By number. An empty name is one that `cuobjdump` does not print, of a flag or version that the
/// compiler writes with the same value whatever the code.
const KNOWN: &[(u8, &str, Option<Layout>)] = &[
    (0x01, "PAD", PLAIN),
    (0x02, "IMAGE_SLOT", PLAIN),
    (0x03, "JUMPTABLE_RELOCS", OPAQUE),
    (0x04, "CTAIDZ_USED", PLAIN),
    (0x05, "MAX_THREADS", PLAIN),
    (0x06, "IMAGE_OFFSET", PLAIN),
    (0x07, "IMAGE_SIZE", PLAIN),
    (0x08, "TEXTURE_NORMALIZED", PLAIN),
    (0x09, "SAMPLER_INIT", PLAIN),
    (0x0a, "PARAM_CBANK", PLAIN),
    (0x0b, "SMEM_PARAM_OFFSETS", PLAIN),
    (0x0c, "CBANK_PARAM_OFFSETS", PLAIN),
    (0x0d, "SYNC_STACK", OPAQUE),
    (0x0e, "TEXID_SAMPID_MAP", PLAIN),
    (0x0f, "EXTERNS", PLAIN),
    (0x10, "REQNTID", PLAIN),
    (0x11, "FRAME_SIZE", PLAIN),
    (0x12, "MIN_STACK_SIZE", PLAIN),
    (0x13, "SAMPLER_FORCE_UNNORMALIZED", PLAIN),
    (0x14, "BINDLESS_IMAGE_OFFSETS", OPAQUE),
    (0x15, "BINDLESS_TEXTURE_BANK", PLAIN),
    (0x16, "BINDLESS_SURFACE_BANK", PLAIN),
    (0x17, "KPARAM_INFO", PLAIN),
    (0x18, "SMEM_PARAM_SIZE", PLAIN),
    (0x19, "CBANK_PARAM_SIZE", PLAIN),
    (0x1a, "QUERY_NUMATTRIB", PLAIN),
    (0x1b, "MAXREG_COUNT", PLAIN),
    (0x1c, "EXIT_INSTR_OFFSETS", OFFSETS),
    (0x1d, "S2RCTAID_INSTR_OFFSETS", OFFSETS),
    (0x1e, "CRS_STACK_SIZE", PLAIN),
    (0x1f, "NEED_CNP_WRAPPER", PLAIN),
    (0x20, "NEED_CNP_PATCH", PLAIN),
    (0x21, "EXPLICIT_CACHING", PLAIN),
    (0x22, "ISTYPEP_USED", PLAIN),
    (0x23, "MAX_STACK_SIZE", PLAIN),
    (0x24, "SUQ_USED", PLAIN),
    (0x25, "LD_CACHEMOD_INSTR_OFFSETS", OFFSETS),
    (0x26, "LOAD_CACHE_REQUEST", PLAIN),
    (0x27, "ATOM_SYS_INSTR_OFFSETS", OFFSETS),
    (0x28, "COOP_GROUP_INSTR_OFFSETS", OFFSETS),
    (0x29, "COOP_GROUP_MASK_REGIDS", Some(GroupMasks)),
    (0x2b, "WMMA_USED", PLAIN),
    (0x2c, "HAS_PRE_V10_OBJECT", PLAIN),
    (0x2d, "ATOMF16_EMUL_INSTR_OFFSETS", OFFSETS),
    (0x2e, "ATOM16_EMUL_INSTR_REG_MAP", PAIRS),
    (0x2f, "REGCOUNT", PLAIN),
    (0x31, "INT_WARP_WIDE_INSTR_OFFSETS", OFFSETS),
    (0x32, "SHARED_SCRATCH", PLAIN),
    (0x34, "INDIRECT_BRANCH_TARGETS", Some(BranchTargets)),
    (0x35, "", PLAIN),
    (0x36, "SW_WAR", PLAIN),
    (0x37, "CUDA_API_VERSION", PLAIN),
    (0x38, "NUM_MBARRIERS", PLAIN),
    (0x39, "MBARRIER_INSTR_OFFSETS", Some(Instructions { stride: 4 })),
    (0x3a, "COROUTINE_RESUME_ID_OFFSETS", OPAQUE),
    (0x3b, "SAM_REGION_STACK_SIZE", PLAIN),
    (0x3c, "PER_REG_TARGET_PERF_STATS", PLAIN),
    (0x3d, "CTA_PER_CLUSTER", PLAIN),
    (0x3e, "EXPLICIT_CLUSTER", PLAIN),
    (0x3f, "MAX_CLUSTER_RANK", PLAIN),
    (0x40, "INSTR_REG_MAP", Some(Instructions { stride: 3 })),
    (0x41, "RESERVED_SMEM_USED", PLAIN),
    (0x42, "RESERVED_SMEM_0_SIZE", PLAIN),
    (0x43, "UCODE_SECTION_DATA", OPAQUE),
    (0x44, "UNUSED_LOAD_BYTE_OFFSET", PAIRS),
    (0x45, "KPARAM_INFO_V2", PLAIN),
    (0x46, "SYSCALL_OFFSETS", OFFSETS),
    (0x48, "GRAPHICS_GLOBAL_CBANK", PLAIN),
    (0x49, "SHADER_TYPE", PLAIN),
    (0x4a, "VRC_CTA_INIT_COUNT", PLAIN),
    (0x4b, "TOOLS_PATCH_FUNC", PLAIN),
    (0x4c, "NUM_BARRIERS", PLAIN),
    (0x4d, "TEXMODE_INDEPENDENT", PLAIN),
    (0x4f, "AT_ENTRY_FRAGMENTS", PLAIN),
    (0x50, "SPARSE_MMA_MASK", PLAIN),
    (0x51, "TCGEN05_1CTA_USED", PLAIN),
    (0x52, "TCGEN05_2CTA_USED", PLAIN),
    (0x53, "GEN_ERRBAR_AT_EXIT", PLAIN),
    (0x54, "REG_RECONFIG", PLAIN),
    (0x55, "ANNOTATIONS", Some(Annotations)),
    (0x57, "STACK_CANARY_TRAP_OFFSETS", OFFSETS),
    (0x58, "STUB_FUNCTION_KIND", PLAIN),
    (0x59, "LOCAL_CTA_ASYNC_STORE_OFFSETS", OFFSETS),
    (0x5b, "BLOCKS_ARE_CLUSTERS", PLAIN),
    (0x5c, "SANITIZE", PLAIN),
    (0x5e, "CUDA_REQ", PLAIN),
    (0x5f, "", PLAIN),
    (0x62, "CLUSTER_LAUNCH_CONTROL_USED", PLAIN),
    (0x64, "MIN_PER_CTA_MEMORY_SIZE", PLAIN),
    (0x65, "IGNOREOOB_CP_ASYNC_BULK_INSTR_OFFSETS", OFFSETS),
    (0x66, "LANGUAGE", PLAIN),
    (0x68, "GRID_ATTRIBUTES", PLAIN),
    (0x6a, "RT_LIVESTATE_SASS_MAP", OPAQUE),
    (0x6b, "NVSAL_SW_WAR", PLAIN),
    (0x6c, "INSTR_OFFSETS", Some(KindAndInstructions)),
    (0x6d, "PREEXIT_USED", PLAIN),
];

impl AttributeKind {
    fn known(self) -> Option<&'static (u8, &'static str, Option<Layout>)> {
        KNOWN.get(KNOWN.binary_search_by_key(&self.0, |&(number, ..)| number).ok()?)
    }

    /// Its name without the `EIATTR_`, if we know it.
    pub fn name(self) -> Option<&'static str> {
        self.known().map(|&(_, name, _)| name).filter(|name| !name.is_empty())
    }

    /// How it holds code offsets, if we know.
    pub(crate) fn layout(self) -> Option<Layout> {
        self.known()?.2
    }
}
