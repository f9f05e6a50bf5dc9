//! Reduces a PTX module to the words that decide what it compiles to.

use std::iter::Peekable;

use memchr::memmem;
use rustc_hash::{FxHashMap, FxHashSet};

use super::tokens::{Class, Token, Tokens};

const VERSION: &[u8] = b".version";
/// No real module comes near either limit. They bound the memory that a made-up one takes.
const MOST_WORDS: usize = 64;
const MOST_NAMES: usize = 1 << 20;

/// What a word is, by where it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Opcode,
    Modifier,
    /// What follows a dot in an operand, as in `%tid.x`, without the digits that end it.
    Selector,
    /// A name with a `%` that the module does not declare, without the digits that end it.
    SpecialRegister,
    /// The same, but declared. A declaration does not hide the special register of that name.
    DeclaredRegister,
    Directive,
    Pragma,
    /// A function that the module declares and does not define.
    Function,
    /// The place where the module stops being PTX as we know it.
    Unreadable,
}

pub(super) type Word<'a> = (Role, &'a [u8]);

/// An opcode with its modifiers, or any other word by itself.
pub(super) struct Statement<'a> {
    pub words: Vec<Word<'a>>,
    /// Where it first occurs.
    pub offset: usize,
}

impl Statement<'_> {
    pub fn text(&self) -> Vec<u8> {
        Vec::from_iter(self.words.iter().map(|(_, text)| *text)).join(&b'.')
    }
}

/// Each distinct statement of `module`, in order.
pub(super) fn distinct(module: &[u8]) -> Vec<Statement<'_>> {
    let mut reader = Reader {
        tokens: Tokens::new(module).peekable(),
        depth: 0,
        outermost_brace: None,
        statements: FxHashMap::default(),
        words: Vec::new(),
        registers: FxHashMap::default(),
        declared_registers: FxHashSet::default(),
        declared_functions: FxHashMap::default(),
        defined_functions: FxHashSet::default(),
    };
    if let Err(token) = reader.module() {
        reader.add_word(Role::Unreadable, token);
    }
    // If the first header was found inside a comment, a compiler starts at the second.
    if let Some(offset) = memmem::find_iter(module, VERSION).nth(1) {
        reader.add_word(Role::Unreadable, Token { class: Class::Dotted, text: VERSION, offset });
    }
    reader.finish()
}

/// The error is the token at which reading stopped.
type Outcome<'a> = Result<(), Token<'a>>;

struct Reader<'a> {
    tokens: Peekable<Tokens<'a>>,
    /// How many braces are open.
    depth: usize,
    outermost_brace: Option<Token<'a>>,
    /// Each map gives the offset of the first occurrence.
    statements: FxHashMap<Vec<Word<'a>>, usize>,
    /// The words of the instruction that is being read.
    words: Vec<Word<'a>>,
    registers: FxHashMap<&'a [u8], usize>,
    declared_registers: FxHashSet<&'a [u8]>,
    declared_functions: FxHashMap<&'a [u8], usize>,
    defined_functions: FxHashSet<&'a [u8]>,
}

impl<'a> Reader<'a> {
    fn module(&mut self) -> Outcome<'a> {
        while let Some(token) = self.next() {
            match (token.class, token.text) {
                (Class::Mark(b'{'), _) => self.open_block(token),
                (Class::Mark(b'}'), _) => self.depth = self.depth.checked_sub(1).ok_or(token)?,
                (Class::Mark(b';'), _) => {}
                (Class::Mark(b'@'), _) => {
                    self.accept(Class::Mark(b'!'));
                    let guard = self.accept(Class::Name).ok_or(token)?;
                    self.use_name(guard);
                }
                (Class::Name, _) if self.accept(Class::Mark(b':')).is_some() => {}
                (Class::Name, _) => self.instruction(token)?,
                (Class::Dotted, b"version" | b"address_size" | b"file" | b"loc") => {
                    self.skip_unterminated_directive();
                }
                (Class::Dotted, b"target") => self.target(token)?,
                (Class::Dotted, b"section") => self.skip_section()?,
                (Class::Dotted, _) => self.declaration(token)?,
                _ => return Err(token),
            }
        }
        // The rest of a function that was cut short may be anything.
        self.outermost_brace.filter(|_| self.depth > 0).map_or(Ok(()), Err)
    }

    fn open_block(&mut self, brace: Token<'a>) {
        if self.depth == 0 {
            self.outermost_brace = Some(brace);
        }
        self.depth += 1;
    }

    fn instruction(&mut self, opcode: Token<'a>) -> Outcome<'a> {
        self.words.clear();
        self.words.push((Role::Opcode, opcode.text));
        while let Some(modifier) = self.accept(Class::Dotted) {
            if self.words.len() == MOST_WORDS {
                return Err(modifier);
            }
            self.words.push((Role::Modifier, modifier.text));
        }
        if !self.statements.contains_key(&self.words) {
            self.statements.insert(self.words.clone(), opcode.offset);
        }
        loop {
            let token = self.next().ok_or(opcode)?;
            match token.class {
                Class::Mark(b';') => return Ok(()),
                Class::Name => self.use_name(token),
                Class::Dotted => {
                    self.add_word(Role::Selector, Token { text: stem(token.text), ..token })
                }
                Class::Unreadable => return Err(token),
                _ => {}
            }
        }
    }

    /// Reads up to a semicolon, or up to the body of a function.
    fn declaration(&mut self, first: Token<'a>) -> Outcome<'a> {
        let (mut token, mut function, mut parentheses) = (first, None, 0_isize);
        let (mut is_function, mut has_initializer) = (false, false);
        loop {
            match token.class {
                Class::Mark(b';') => {
                    self.declared_functions.extend(function);
                    return Ok(());
                }
                Class::Mark(b'{') if !has_initializer => {
                    self.defined_functions.extend(function.map(|(name, _)| name));
                    self.open_block(token);
                    return Ok(());
                }
                Class::Mark(b'=') => has_initializer = true,
                Class::Mark(b'(') => parentheses += 1,
                Class::Mark(b')') => parentheses -= 1,
                Class::Dotted => {
                    is_function |= token.text == b"func";
                    self.add_word(Role::Directive, token);
                }
                Class::Name if is_function && parentheses == 0 && function.is_none() => {
                    function = Some((token.text, token.offset));
                }
                Class::Name if has_initializer => self.use_name(token),
                Class::Name => self.declared_registers.extend(register_stem(token.text)),
                Class::String => {
                    self.add_word(Role::Pragma, Token { text: pragma_name(token.text), ..token })
                }
                Class::Unreadable => return Err(token),
                Class::Number | Class::Mark(_) => {}
            }
            token = self.next().ok_or(first)?;
        }
    }

    /// `.target sm_90, debug`. An instruction may follow on the same line.
    fn target(&mut self, directive: Token<'a>) -> Outcome<'a> {
        loop {
            let option = self.accept(Class::Name).ok_or(directive)?;
            if !option.text.starts_with(b"sm_") && !option.text.starts_with(b"compute_") {
                self.add_word(Role::Directive, option);
            }
            if self.accept(Class::Mark(b',')).is_none() {
                return Ok(());
            }
        }
    }

    /// The longest is `.loc 1 2 3, function_name label + 4, inlined_at 5 6 7`. It ends where its
    /// arguments do, and not with its line.
    fn skip_unterminated_directive(&mut self) {
        let is_argument = |token: &Token| {
            matches!(token.class, Class::Number | Class::String | Class::Mark(b',' | b'+'))
        };
        while let Some(argument) = self.tokens.next_if(is_argument) {
            if argument.class == Class::Mark(b',')
                && self.accept(Class::Name).is_some_and(|it| it.text == b"function_name")
            {
                self.tokens.next_if(|label| matches!(label.class, Class::Name | Class::Dotted));
            }
        }
    }

    /// A section holds only data for debuggers, with no semicolons.
    fn skip_section(&mut self) -> Outcome<'a> {
        let ends = |it: &Token| matches!(it.class, Class::Mark(b'}' | b';') | Class::Unreadable);
        self.tokens.find(ends).filter(|end| end.class != Class::Mark(b'}')).map_or(Ok(()), Err)
    }

    fn next(&mut self) -> Option<Token<'a>> {
        let token = self.tokens.next()?;
        let registers = self.registers.len() + self.declared_registers.len();
        let functions = self.declared_functions.len() + self.defined_functions.len();
        let is_full = self.statements.len() + registers + functions > MOST_NAMES;
        Some(if is_full { Token { class: Class::Unreadable, ..token } } else { token })
    }

    fn accept(&mut self, class: Class) -> Option<Token<'a>> {
        self.tokens.next_if(|token| token.class == class)
    }

    fn use_name(&mut self, name: Token<'a>) {
        if let Some(stem) = register_stem(name.text) {
            self.registers.entry(stem).or_insert(name.offset);
        }
    }

    fn add_word(&mut self, role: Role, token: Token<'a>) {
        let words = [(role, token.text)];
        if !self.statements.contains_key(&words[..]) {
            self.statements.insert(words.into(), token.offset);
        }
    }

    fn finish(self) -> Vec<Statement<'a>> {
        let registers = self.registers.into_iter().map(|(stem, offset)| {
            let is_declared = self.declared_registers.contains(stem);
            let role = if is_declared { Role::DeclaredRegister } else { Role::SpecialRegister };
            (vec![(role, stem)], offset)
        });
        let functions = self.declared_functions.into_iter();
        let functions = functions.filter(|(name, _)| !self.defined_functions.contains(name));
        let functions = functions.map(|(name, offset)| (vec![(Role::Function, name)], offset));
        let all = self.statements.into_iter().chain(registers).chain(functions);
        let mut all: Vec<_> = all.map(|(words, offset)| Statement { words, offset }).collect();
        all.sort_by_key(|statement| statement.offset);
        all
    }
}

/// A pragma without the number that may end it.
fn pragma_name(pragma: &[u8]) -> &[u8] {
    let space = pragma.iter().position(|&byte| byte == b' ').unwrap_or(pragma.len());
    let (name, argument) = pragma.split_at(space);
    let is_number = argument.iter().all(|byte| byte.is_ascii_hexdigit() || b" x".contains(byte));
    if is_number { name } else { pragma }
}

/// `%r` for `%r12`, since `.reg .b32 %r<20>` declares that register.
fn register_stem(name: &[u8]) -> Option<&[u8]> {
    name.starts_with(b"%").then(|| stem(name))
}

fn stem(word: &[u8]) -> &[u8] {
    &word[..word.len() - word.iter().rev().take_while(|byte| byte.is_ascii_digit()).count()]
}
