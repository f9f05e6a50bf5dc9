//! Carries out one operation of a step for the lanes that run it.

use std::array;

use sass_meaning::{LANES, Reduction, Special};

use super::{Context, Warp, memory::window_of};
use crate::{
    Lanes, Mask,
    device::{LOCAL_WINDOW, SHARED_WINDOW},
    driver::{MULTIPROCESSORS, TOP_OF_STACK},
    error::Stop,
    first, lanes_where, members, spread,
    step::{Operation, Source},
};

impl Warp {
    #[inline(always)]
    pub(super) fn operate(
        &mut self,
        operation: &Operation<'_>,
        lanes: Mask,
        context: &mut Context<'_, '_>,
    ) -> Result<(), Stop> {
        match *operation {
            Operation::Apply { primitive, width, ref inputs, to } => {
                self.apply(primitive, width, inputs, to, lanes)
            }
            Operation::Write { from: Source::Slot(from), to } if lanes == Mask::MAX => {
                self.slots.copy_within(usize::from(from)..=from.into(), to.into());
            }
            Operation::Write { from, to } => {
                let (new, old) = (self.read(from), self.slot(to));
                for lane in 0..LANES {
                    let taken = spread(lanes, lane);
                    old[lane] = new[lane] & taken | old[lane] & !taken;
                }
            }
            Operation::WriteUniform { from, to } => {
                self.uniforms[usize::from(to)] = self.read(from)[first(lanes)]
            }
            Operation::Load { ref access, to } => self.load(access, to, lanes, context)?,
            Operation::Store { ref access, ref words } => {
                self.store(access, words, lanes, context)?
            }
            Operation::Special { special, to } => *self.slot(to) = self.special(special, context),
            Operation::IsIn { memory, address, to } => {
                *self.slot(to) =
                    self.read_long(address).map(|address| (window_of(address).0 == memory).into());
            }
            Operation::Ballot { vote, to } => *self.slot(to) = [lanes & self.truths(vote); _],
            Operation::Shuffle { value, lane, to } => {
                let values = self.read(value);
                *self.slot(to) = self.read(lane).map(|from| values[from as usize % LANES]);
            }
            Operation::Peers { value, to } => {
                let values = self.read(value);
                *self.slot(to) = values.map(|own| lanes & lanes_where(|lane| values[lane] == own));
            }
            Operation::Reduce { how, value, to } => {
                *self.slot(to) = [reduce(how, &self.read(value), lanes); _]
            }
            Operation::Product { ref product, ref matrices, to } => {
                let [a, b, c] = matrices
                    .each_ref()
                    .map(|words| Vec::from_iter(words.iter().map(|&it| self.read(it))));
                for (words, slot) in product.evaluate([&a, &b, &c]).into_iter().zip(to..) {
                    *self.slot(slot) = words;
                }
            }
        }
        Ok(())
    }

    fn special(&self, special: Special, context: &Context<'_, '_>) -> Lanes {
        let setup = context.program.setup;
        let thread = |axis: usize| {
            array::from_fn(|lane| self.thread(context.program, context.block, lane).index[axis])
        };
        let same = match special {
            Special::Lane => return array::from_fn(|lane| lane as u32),
            Special::ThreadX => return thread(0),
            Special::ThreadY => return thread(1),
            Special::ThreadZ => return thread(2),
            Special::Warp => self.number,
            Special::BlockX => context.block[0],
            Special::BlockY => context.block[1],
            Special::BlockZ => context.block[2],
            Special::RankInCluster | Special::ClusterShape => 0,
            Special::Multiprocessor => (context.block_number % u64::from(MULTIPROCESSORS)) as u32,
            Special::LiveLanes => self.live,
            Special::ClockLow => context.steps as u32,
            Special::ClockHigh => (context.steps >> 32) as u32,
            Special::SharedWindow => (SHARED_WINDOW >> 32) as u32,
            Special::LocalWindow => (LOCAL_WINDOW >> 32) as u32,
            Special::SharedSize => setup.shared.end.max(setup.reserved.end),
            Special::StackLimit => TOP_OF_STACK - setup.stack_bytes,
        };
        [same; _]
    }
}

fn reduce(how: Reduction, values: &Lanes, lanes: Mask) -> u32 {
    let combine = |a: u32, b: u32| match how {
        Reduction::Sum => a.wrapping_add(b),
        Reduction::Least => a.min(b),
        Reduction::Or => a | b,
        Reduction::Xor => a ^ b,
    };
    members(lanes).map(|lane| values[lane]).reduce(combine).unwrap_or(0)
}
