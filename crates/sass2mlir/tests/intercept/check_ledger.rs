//! What the shim leaves in the ledger under `check`, across captures, reservations and contexts.

use std::{fs::File, ops::Range, os::unix::fs::FileExt};

use sass_pass_sdk::ledger::{self, ENTRY_BYTES, SLOTS};

use crate::rig::{Rig, Run};

const HOST_SLOTS: Range<u32> = 0..SLOTS;
const HEAP_SLOTS: Range<u32> = SLOTS..2 * SLOTS;
const LAUNCH: &str = "cuModuleLoad clean.cubin function scramble launch";

/// The stand-in driver's device memory, which starts with the ledger.
struct Device {
    rig: Rig,
    memory: File,
}

impl Device {
    fn new(gpus: &str) -> Self {
        let rig = Rig::new().with("STAND_IN_GPUS", gpus);
        let path = rig.file("memory", "");
        let memory = File::options().read(true).write(true).open(&path).unwrap();
        Self { rig: rig.with("STAND_IN_DEVICE", path), memory }
    }

    fn run(&self, steps: &str) -> Run {
        self.rig.check(&format!("./linked context 0 {steps}")).0
    }

    fn read(&self, place: u32, length: u32) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        self.memory.read_exact_at(&mut bytes, place.into()).unwrap();
        bytes
    }

    /// The start, end and state of each entry in `slots`, sorted.
    fn entries(&self, slots: Range<u32>) -> Vec<[u64; 3]> {
        let table = self.read(place_of(slots.start), slots.len() as u32 * ENTRY_BYTES);
        let entry =
            |bytes: &[u8]| [0, 1, 2].map(|nth| u64::from_le_bytes(bytes.as_chunks().0[nth]));
        let used = table.chunks(ENTRY_BYTES as usize).filter(|bytes| bytes[..8] != [0; 8]);
        let mut entries: Vec<_> = used.map(entry).filter(|it| it[0] != ledger::REMOVED).collect();
        entries.sort();
        entries
    }

    /// Enters an object of each of `contexts`, and puts it in quarantine, as their kernels would.
    fn add_heap_objects(&self, contexts: &[u64]) {
        for (nth, context) in (0..).zip(contexts) {
            let (place, start) = (place_of(SLOTS + nth), context << 32 | 0x100);
            let write = |bytes: &[u8], at: u32| self.memory.write_all_at(bytes, at.into()).unwrap();
            write([start, start + 8].map(u64::to_le_bytes).as_flattened(), place);
            write(&place.to_le_bytes(), ledger::HEAP_QUARANTINE + 4 * nth);
        }
    }

    /// The contexts that still have an object, each of which must still be in quarantine.
    fn heap_owners(&self) -> Vec<u64> {
        let owners: Vec<_> = self.entries(HEAP_SLOTS).iter().map(|it| it[0] >> 32).collect();
        let quarantine = self.read(ledger::HEAP_QUARANTINE, 4 * ledger::QUARANTINED_OBJECTS);
        assert_eq!(quarantine.chunks(4).filter(|word| *word != [0; 4]).count(), owners.len());
        owners
    }
}

fn place_of(slot: u32) -> u32 {
    ledger::TABLE + slot * ENTRY_BYTES
}

#[test]
fn nothing_waits_for_the_gpu_during_a_capture_and_frees_take_effect_after_it() {
    let device = Device::new("90");
    // The second free overfills the quarantine.
    let steps = "allocate 0xc000000 free-in-order allocate 0xc000000 capture free-in-order \
        allocate 400 free end-capture";
    let run = device.run(steps);
    assert_eq!((run.statuses.as_str(), run.output.status.code()), ("0 0 0", Some(0)));
    assert_eq!((run.traced("spoiled-capture").len(), run.traced("free").len()), (0, 1));
    let is_freed = |entry: &[u64; 3]| entry[2] as u32 & ledger::FREED != 0;
    assert_eq!(device.entries(HOST_SLOTS).iter().map(is_freed).collect::<Vec<_>>(), [true; 2]);

    for (steps, code) in [
        ("allocate 400 capture free free end-capture".into(), 1),
        (
            format!(
                "{LAUNCH} capture create-context allocate 400 free destroy-context end-capture"
            ),
            0,
        ),
        ("allocate 400 capture".into(), 3),
    ] {
        let run = Device::new("90").run(&steps);
        assert_eq!(
            (run.traced("spoiled-capture"), run.output.status.code()),
            (vec![], Some(code)),
            "{steps}"
        );
    }
}

#[test]
fn adjacent_reservations_are_one_allocation_until_one_is_freed() {
    let reserve =
        "reserve 0x1000 0x1000 reserve 0x3000 0x1000 reserve 0x8000 0x1000 reserve 0x2000 0x1000";
    for (more, expected) in [
        ("", &[0x1000..0x4000, 0x8000..0x9000][..]),
        ("unreserve 0x1000 0x1000", &[0x2000..0x4000, 0x8000..0x9000]),
        ("unreserve 0x2000 0x1000 unreserve 0x8000 0x1000", &[0x1000..0x2000, 0x3000..0x4000]),
    ] {
        let device = Device::new("90");
        device.run(&format!("{reserve} {more}"));
        let ranges: Vec<_> = device.entries(HOST_SLOTS).iter().map(|it| it[0]..it[1]).collect();
        assert_eq!(ranges, expected, "{more}");
    }
}

#[test]
fn only_the_heap_of_a_destroyed_context_is_forgotten() {
    for (gpus, steps, before, after) in [
        ("90", "create-context destroy-context".into(), &[1][..], &[1][..]),
        ("90", format!("create-context {LAUNCH} destroy-context"), &[1, 100], &[1]),
        ("90", format!("create-context {LAUNCH} reset 0"), &[1, 100], &[100]),
        ("90,90", format!("context 1 {LAUNCH} reset 1"), &[1, 2], &[1]),
        ("90,90", "reset 0".into(), &[1], &[]),
    ] {
        let device = Device::new(gpus);
        device.add_heap_objects(before);
        device.run(&format!("{LAUNCH} {steps}"));
        assert_eq!(device.heap_owners(), after, "{steps}");
    }
}

#[test]
fn a_destroyed_context_takes_only_its_own_memory_out_of_quarantine() {
    let device = Device::new("90");
    let run = device.run("allocate 400 free create-context allocate 800 free destroy-context");
    assert_eq!(run.traced("free").len(), 1);
    assert_eq!(
        device.entries(HOST_SLOTS).iter().map(|it| it[1] - it[0]).collect::<Vec<_>>(),
        [400]
    );
}

/// The stand-in knows no pointer at all.
#[test]
fn what_a_capture_allocates_has_a_device_pointer_at_once() {
    let steps =
        "allocate-in-order 8 device-pointer capture allocate-in-order 8 device-pointer end-capture";
    assert_eq!(Device::new("90").run(steps).statuses, "1 0");
}
