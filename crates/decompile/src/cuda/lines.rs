//! The lines of a function's body. Each variable is declared in the innermost scope that has all its uses.

use sass_analysis::Place;

use super::syntax::declared;
use crate::source::Listing;

/// A variable of the body.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(usize);

struct Variable {
    name: String,
    kind: String,
    is_parameter: bool,
    /// The line before which it is declared, and the scope of that.
    place: Option<(usize, usize)>,
}

struct Line {
    text: String,
    depth: usize,
    /// The variable whose name it starts with, and which it assigns.
    assigns: Option<Name>,
    origins: Vec<Place>,
}

struct Scope {
    parent: usize,
    depth: usize,
    /// The line that starts the statement which it is a part of.
    start: usize,
}

/// What a piece of text was made from.
#[derive(Default)]
pub struct Mentions {
    pub names: Vec<Name>,
    pub origins: Vec<Place>,
}

pub struct Lines {
    variables: Vec<Variable>,
    lines: Vec<Line>,
    scopes: Vec<Scope>,
    scope: usize,
    /// The line of a pragma that waits for its statement.
    start: Option<usize>,
    /// Whether all variables are declared at the top, since C++ lets no `goto` pass a declaration.
    declares_first: bool,
    /// What the line that is being put together has used so far.
    pub mentions: Mentions,
}

impl Lines {
    pub fn new(declares_first: bool) -> Self {
        let scopes = vec![Scope { parent: 0, depth: 1, start: 0 }];
        Self {
            variables: Vec::new(),
            lines: Vec::new(),
            scopes,
            scope: 0,
            start: None,
            declares_first,
            mentions: Mentions::default(),
        }
    }

    /// A new variable, whose name is `prefix` and a number.
    pub fn variable(&mut self, prefix: &str, kind: String) -> Name {
        let mut name = format!("{prefix}{}", self.variables.len());
        if ["u64", "i64"].contains(&&*name) {
            name.insert(1, '_');
        }
        self.variables.push(Variable { name, kind, is_parameter: false, place: None });
        Name(self.variables.len() - 1)
    }

    pub fn parameter(&mut self, name: Name) -> &str {
        self.variables[name.0].is_parameter = true;
        &self.variables[name.0].name
    }

    pub fn mention(&mut self, name: Name) -> &str {
        self.mentions.names.push(name);
        &self.variables[name.0].name
    }

    pub fn assign(&mut self, name: Name, value: &str) {
        let text = format!("{} = {value};", self.mention(name));
        self.push(text, Some(name), self.lines.len());
    }

    pub fn line(&mut self, text: String) {
        self.push(text, None, self.lines.len());
    }

    /// Adds a pragma for the statement that opens next. No declaration will come between them.
    pub fn pragma(&mut self, text: &str) {
        self.start = Some(self.lines.len());
        self.line(format!("#pragma {text}"));
    }

    pub fn open(&mut self, head: &str) {
        let start = self.start.take().unwrap_or(self.lines.len());
        self.enter(format!("{head} {{"), start);
    }

    /// Closes a scope, and opens another of the same statement.
    pub fn reopen(&mut self, head: &str) {
        let Scope { parent, start, .. } = self.scopes[self.scope];
        self.scope = parent;
        self.enter(format!("}} {head} {{"), start);
    }

    /// `tail` follows the brace.
    pub fn close(&mut self, tail: &str) {
        let Scope { parent, start, .. } = self.scopes[self.scope];
        self.scope = parent;
        self.push(format!("}}{tail}"), None, start);
    }

    fn enter(&mut self, text: String, start: usize) {
        self.push(text, None, start);
        self.scopes.push(Scope {
            parent: self.scope,
            depth: self.scopes[self.scope].depth + 1,
            start,
        });
        self.scope = self.scopes.len() - 1;
    }

    /// Adds a line, and moves the declaration of each variable in it out to a scope that holds this
    /// use too. Scopes are numbered as they open, so an outer one has the lesser number.
    fn push(&mut self, text: String, assigns: Option<Name>, start: usize) {
        let Mentions { names, origins } = std::mem::take(&mut self.mentions);
        for name in names {
            let (mut line, mut scope) = self.variables[name.0].place.unwrap_or((start, self.scope));
            let mut own = self.scope;
            while own != scope {
                match &self.scopes[own.max(scope)] {
                    inner if own > scope => own = inner.parent,
                    inner => (line, scope) = (inner.start, inner.parent),
                }
            }
            self.variables[name.0].place =
                Some(if self.declares_first { (0, 0) } else { (line, scope) });
        }
        self.lines.push(Line { text, depth: self.scopes[self.scope].depth, assigns, origins });
    }

    pub fn write(self, listing: &mut Listing) {
        let own = self.variables.iter().enumerate().filter(|(_, it)| !it.is_parameter);
        let mut places =
            Vec::from_iter(own.filter_map(|(index, it)| Some((it.place?.0, Name(index)))));
        places.sort_unstable_by_key(|it| (it.0, it.1.0));
        let mut places = places.into_iter().peekable();
        for (index, Line { mut text, depth, assigns, origins }) in
            self.lines.into_iter().enumerate()
        {
            while let Some((_, name)) = places.next_if(|it| it.0 == index) {
                let variable = &self.variables[name.0];
                match assigns == Some(name) {
                    true => text = declared(&variable.kind, &text),
                    false => {
                        listing.plain(depth, &(declared(&variable.kind, &variable.name) + ";"))
                    }
                }
            }
            listing.line(depth, &text, origins);
        }
    }
}
