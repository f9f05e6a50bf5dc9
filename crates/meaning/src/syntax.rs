//! The language of the table, and its parser. `docs/meaning.md` describes it.

mod tokens;

use self::tokens::Token;

type Name = &'static str;

/// What stands at the top level of a file.
pub(crate) enum Item {
    Function(Name, Function),
    Entry(Vec<Name>, Entry),
}

pub(crate) struct Function {
    pub parameters: Vec<Name>,
    pub body: Expression,
}

/// What some mnemonics do, where their operands fit the pattern and the condition holds.
pub(crate) struct Entry {
    pub pattern: Vec<Parameter>,
    pub condition: Option<Expression>,
    pub body: Expression,
}

pub(crate) struct Parameter {
    pub name: Name,
    pub class: Class,
    pub is_optional: bool,
}

/// Which operands a [`Parameter`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// `@p`.
    Predicate,
    /// `[m]`.
    Address,
    /// Any other.
    Value,
}

pub(crate) enum Expression {
    Number(i64),
    Truth(bool),
    Name(Name),
    /// Whether the instruction has these modifiers, one after another.
    Modifiers(Vec<Name>),
    /// Whether the operand of that name has these marks, one after another.
    Marks(Name, Vec<Name>),
    /// A function, an operator or an index, by its name or its punctuation.
    Call(Name, Vec<Expression>),
    /// The result of the first arm whose condition holds. `if`, `match`, `?:`, `&&` and `||` are this.
    Choice(Vec<(Expression, Expression)>),
    /// It gives what its last expression does.
    Block(Vec<Expression>),
    Let(Name, Box<Expression>),
    /// A target and a value.
    Assign(Box<[Expression; 2]>),
    /// The first value of the name, the one after its last, and the body.
    For(Name, Box<[Expression; 3]>),
}

/// Binary operators, from those that bind least.
const LEVELS: &[&[&str]] = &[
    &["||"],
    &["&&"],
    &["==", "!=", "<", "<=", ">", ">="],
    &["|"],
    &["^"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*"],
];
const TRUE: Expression = Expression::Truth(true);
const FALSE: Expression = Expression::Truth(false);

/// The items of `text`, or the number of the line that is wrong.
pub(crate) fn parse(text: &'static str) -> Result<Vec<Item>, usize> {
    let (token, rest) = tokens::next(text);
    let (mut parser, mut items) = (Parser { token, rest }, Vec::new());
    while parser.token != Token::Stop || !parser.rest.is_empty() {
        let item = parser.item();
        items.push(item.ok_or_else(|| text[..text.len() - parser.rest.len()].lines().count())?);
    }
    Ok(items)
}

struct Parser {
    token: Token,
    rest: &'static str,
}

impl Parser {
    fn item(&mut self) -> Option<Item> {
        if self.takes("def") {
            let name = self.name()?;
            self.expect("(")?;
            let parameters = self.list(")", Self::name)?;
            let body = match self.takes("=") {
                true => self.expression().filter(|_| self.takes(";"))?,
                false => self.block()?,
            };
            return Some(Item::Function(name, Function { parameters, body }));
        }
        let mnemonics = std::iter::from_fn(|| self.name()).collect();
        self.expect("(")?;
        let pattern = self.list(")", Self::parameter)?;
        let condition = if self.takes("if") { Some(self.expression()?) } else { None };
        Some(Item::Entry(mnemonics, Entry { pattern, condition, body: self.block()? }))
    }

    fn parameter(&mut self) -> Option<Parameter> {
        let (class, name) = if self.takes("@") {
            (Class::Predicate, self.name()?)
        } else if self.takes("[") {
            (Class::Address, self.name().filter(|_| self.takes("]"))?)
        } else {
            (Class::Value, self.name()?)
        };
        Some(Parameter { name, class, is_optional: self.takes("?") })
    }

    fn block(&mut self) -> Option<Expression> {
        self.expect("{")?;
        let mut statements = Vec::new();
        while !self.takes("}") {
            statements.push(self.statement()?);
        }
        Some(Expression::Block(statements))
    }

    fn statement(&mut self) -> Option<Expression> {
        if self.takes("if") {
            let (condition, then) = (self.expression()?, self.block()?);
            let otherwise = match self.takes("else") {
                true if self.is_at("if") => self.statement()?,
                true => self.block()?,
                false => Expression::Block(Vec::new()),
            };
            return Some(either(condition, then, otherwise));
        }
        if self.takes("for") {
            let name = self.name().filter(|_| self.takes("in"))?;
            let first = self.expression().filter(|_| self.takes(".."))?;
            return Some(Expression::For(name, [first, self.expression()?, self.block()?].into()));
        }
        let statement = if self.takes("let") {
            let name = self.name().filter(|_| self.takes("="))?;
            Expression::Let(name, self.expression()?.into())
        } else {
            let target = self.expression()?;
            match self.takes("=") {
                true => Expression::Assign([target, self.expression()?].into()),
                false => target,
            }
        };
        (self.takes(";") || self.is_at("}")).then_some(statement)
    }

    fn expression(&mut self) -> Option<Expression> {
        let condition = self.binary(0)?;
        if !self.takes("?") {
            return Some(condition);
        }
        let then = self.expression().filter(|_| self.takes(":"))?;
        Some(either(condition, then, self.expression()?))
    }

    /// An expression whose operators are of level `least` or higher.
    fn binary(&mut self, least: usize) -> Option<Expression> {
        let mut left = self.unary()?;
        while let Token::Punctuation(operator) = self.token
            && let Some(level) = LEVELS.iter().position(|level| level.contains(&operator))
            && level >= least
        {
            self.advance();
            let right = self.binary(level + 1)?;
            left = match operator {
                "&&" => either(left, right, FALSE),
                "||" => either(left, TRUE, right),
                _ => Expression::Call(operator, vec![left, right]),
            };
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Expression> {
        if let Token::Punctuation(operator @ ("-" | "~" | "!")) = self.token {
            self.advance();
            return Some(Expression::Call(operator, vec![self.unary()?]));
        }
        let mut value = self.primary()?;
        while self.takes("[") {
            value =
                Expression::Call("[]", vec![value, self.expression().filter(|_| self.takes("]"))?]);
        }
        Some(value)
    }

    fn primary(&mut self) -> Option<Expression> {
        Some(match self.advance() {
            Token::Number(number) => Expression::Number(number),
            Token::Punctuation("(") => self.expression().filter(|_| self.takes(")"))?,
            Token::Punctuation("[") => Expression::Call("list", self.list("]", Self::expression)?),
            Token::Name("match", "") if self.takes("{") => {
                Expression::Choice(self.list("}", Self::arm)?)
            }
            Token::Name(name, "") if self.takes("(") => {
                Expression::Call(name, self.list(")", Self::expression)?)
            }
            Token::Name("true", "") => TRUE,
            Token::Name("false", "") => FALSE,
            Token::Name(name, "") => Expression::Name(name),
            Token::Name("", modifiers) => Expression::Modifiers(modifiers.split('.').collect()),
            Token::Name(name, marks) => Expression::Marks(name, marks.split('.').collect()),
            Token::Punctuation(_) | Token::Stop => return None,
        })
    }

    fn arm(&mut self) -> Option<(Expression, Expression)> {
        let condition = if self.takes("_") { TRUE } else { self.expression()? };
        self.expect("=>")?;
        Some((condition, self.expression()?))
    }

    fn list<T>(&mut self, end: &str, element: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut elements = Vec::new();
        while !self.takes(end) {
            elements.push(element(self).filter(|_| self.takes(",") || self.is_at(end))?);
        }
        Some(elements)
    }

    fn name(&mut self) -> Option<Name> {
        let Token::Name(name, "") = self.token else { return None };
        self.advance();
        Some(name)
    }

    fn is_at(&self, text: &str) -> bool {
        matches!(self.token, Token::Punctuation(found) | Token::Name(found, "") if found == text)
    }

    fn takes(&mut self, text: &str) -> bool {
        self.expect(text).is_some()
    }

    fn expect(&mut self, text: &str) -> Option<Token> {
        self.is_at(text).then(|| self.advance())
    }

    fn advance(&mut self) -> Token {
        let (token, rest) = tokens::next(self.rest);
        self.rest = rest;
        std::mem::replace(&mut self.token, token)
    }
}

fn either(condition: Expression, then: Expression, otherwise: Expression) -> Expression {
    Expression::Choice(vec![(condition, then), (TRUE, otherwise)])
}
