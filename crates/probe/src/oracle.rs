//! Gathers the questions of thousands of learners into few runs of the disassembler.
//!
//! Starting the disassembler costs as much as ten thousand words, and a learner asks for a few
//! dozen at a time. So learners are futures: when all of them wait, their words go out together.

use std::{
    cell::RefCell,
    future::poll_fn,
    pin::pin,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

use sass_common::Sm;
use sass_isa::Word;

use crate::{
    Error,
    journal::Journal,
    nvdisasm::{Line, Nvdisasm},
};

/// What can be asked about a word. The value is its letter in the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub(crate) enum Question {
    /// What does it print?
    Text = b't',
    /// Which registers does it read and write?
    Registers = b'r',
}

impl Question {
    pub const ALL: [Self; 2] = [Self::Text, Self::Registers];
}

/// `None` where the disassembler rejects the word or says nothing of it.
pub(crate) type Answer = Option<Rc<Line>>;

pub(crate) struct Oracle<'a> {
    nvdisasm: &'a Nvdisasm,
    sm: Sm,
    journal: RefCell<Journal>,
    open: RefCell<Vec<(Question, Word)>>,
    waiting: RefCell<Vec<Waker>>,
}

impl<'a> Oracle<'a> {
    pub fn new(nvdisasm: &'a Nvdisasm, sm: Sm, journal: Journal) -> Self {
        Self {
            nvdisasm,
            sm,
            journal: journal.into(),
            open: RefCell::default(),
            waiting: RefCell::default(),
        }
    }

    pub async fn ask(&self, question: Question, words: &[Word]) -> Vec<Answer> {
        let mut asked = false;
        poll_fn(|context| {
            let journal = self.journal.borrow();
            let known = |&word: &Word| journal.get(question, word).cloned();
            if let Some(answers) = words.iter().map(known).collect() {
                return Poll::Ready(answers);
            }
            if !std::mem::replace(&mut asked, true) {
                let unknown = words.iter().filter(|word| known(word).is_none());
                self.open.borrow_mut().extend(unknown.map(|&word| (question, word)));
            }
            self.waiting.borrow_mut().push(context.waker().clone());
            Poll::Pending
        })
        .await
    }

    /// Runs `task` to its end, and tells `answered` the number of words in each batch.
    pub fn run<T>(
        &self,
        task: impl Future<Output = T>,
        answered: &dyn Fn(usize),
    ) -> Result<T, Error> {
        let woken = Arc::new(Woken::default());
        let waker = Waker::from(woken.clone());
        let mut task = pin!(task);
        loop {
            if let Poll::Ready(result) = task.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Ok(result);
            }
            if !woken.0.swap(false, Ordering::Relaxed) {
                answered(self.answer_all()?);
            }
        }
    }

    fn answer_all(&self) -> Result<usize, Error> {
        let open = self.open.take();
        for question in Question::ALL {
            let mut words: Vec<_> =
                open.iter().filter(|it| it.0 == question).map(|it| it.1).collect();
            words.sort_by_key(|word| (word.opcode(), *word));
            words.dedup();
            let lines = match question {
                _ if words.is_empty() => continue,
                Question::Text => self.nvdisasm.disassemble(self.sm, &words)?,
                Question::Registers => self.nvdisasm.life_ranges(self.sm, &words)?,
            };
            self.journal.borrow_mut().record(question, &words, lines).map_err(Error::Journal)?;
        }
        self.waiting.take().into_iter().for_each(Waker::wake);
        Ok(open.len())
    }
}

/// Set when a learner can go on without a new answer.
#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}
