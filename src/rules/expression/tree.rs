//! Parsing an expression, and refusing what the language does not have.

use std::collections::BTreeSet;

use bumpalo::Bump;
use regex::Regex;
use rust_decimal::Decimal;
use zen_expression::{
    functions::{ClosureFunction, FunctionKind, InternalFunction, MethodKind},
    lexer::{ArithmeticOperator, Bracket, ComparisonOperator, Lexer, LogicalOperator, Operator, Token, TokenKind},
    parser::{Node, Parser},
};

use super::{
    budget::Result,
    date::{Date, TimeUnit},
    date_methods::METHODS,
    functions::{self, FUNCTIONS, Function, Parameter},
};
use crate::model::{Time, Zone, nearest};

const MAX_BYTES: usize = 10_000;
const MAX_DEPTH: usize = 100;
/// The parser goes through its tree by recursion, before we can see how deep that is.
const MAX_OPERATORS: usize = 1000;
/// In text that has a range, the parser reads what is in brackets twice at each level.
const MAX_DEPTH_WITH_RANGE: usize = 12;

pub enum Tree {
    Null,
    Bool(bool),
    Number(Decimal),
    Text(String),
    Pattern(Regex),
    Template(Vec<Tree>),
    List(Vec<Tree>),
    Object(Vec<(Tree, Tree)>),
    Name(String),
    /// The item of a loop, with 0 for the outermost, and as it is written.
    Item(usize, String),
    /// Of what, and which.
    Member(Box<[Tree; 2]>),
    /// Both ends are included.
    Slice(Box<Tree>, [Option<Box<Tree>>; 2]),
    Not(Box<Tree>),
    Negate(Box<Tree>),
    And(Box<[Tree; 2]>),
    Or(Box<[Tree; 2]>),
    Default(Box<[Tree; 2]>),
    Arithmetic(ArithmeticOperator, Box<[Tree; 2]>),
    Equal(Box<[Tree; 2]>),
    /// With the orders for which it holds.
    Order(fn(std::cmp::Ordering) -> bool, Box<[Tree; 2]>),
    In(Box<[Tree; 2]>),
    /// A value and two ends, with whether each end is included.
    InRange(Box<[Tree; 3]>, [bool; 2]),
    Conditional(Box<[Tree; 3]>),
    /// A method's first argument is its date.
    Call(&'static Function, Vec<Tree>),
    /// A list, and what is evaluated for each item.
    Loop(ClosureFunction, Box<[Tree; 2]>),
}

/// What an expression reads and does, which is known without evaluating it.
#[derive(Default)]
pub struct Analysis {
    pub paths: BTreeSet<Vec<String>>,
    /// The first of each path.
    pub names: Vec<String>,
    /// Those that it reads somewhere without `??`.
    pub required: Vec<String>,
    pub numbers: Vec<String>,
    pub calendars: BTreeSet<String>,
    pub counts_working_days: bool,
    pub reads_clock: bool,
    pub has_loop: bool,
}

pub struct Program {
    /// Or why it is refused.
    pub root: std::result::Result<Tree, String>,
    pub analysis: Analysis,
}

impl Program {
    pub fn of(text: &str) -> Self {
        let mut builder = Builder::default();
        let root = builder.parse(text).map_err(|why| why.to_string());
        let names = BTreeSet::from_iter(builder.analysis.paths.iter().map(|path| path[0].clone()));
        Self { root, analysis: Analysis { names: Vec::from_iter(names), ..builder.analysis } }
    }
}

#[derive(Default)]
struct Builder {
    analysis: Analysis,
    /// What each enclosing loop calls its item, besides `#`.
    loops: Vec<Option<String>>,
    depth: usize,
}

impl Builder {
    fn parse(&mut self, text: &str) -> Result<Tree> {
        let arena = Bump::new();
        let unreadable = |why: &dyn ToString| format!("not an expression ({})", why.to_string());
        if text.len() > MAX_BYTES {
            return Err(format!("an expression may be {MAX_BYTES} bytes long").into());
        }
        let tokens = Lexer::new().tokenize(&arena, text).map_err(|why| unreadable(&why))?;
        require_shallow(&tokens)?;
        require_known_calls(&tokens)?;
        let parsed = Parser::try_new(&tokens, &arena).map_err(|why| unreadable(&why))?.standard().parse();
        parsed.error().map_err(|why| unreadable(&why))?;
        self.build(parsed.root)
    }

    fn build(&mut self, node: &Node) -> Result<Tree> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err("it is nested too deeply".into());
        }
        let tree = self.node(node)?;
        self.analysis.paths.extend(tree.path());
        self.depth -= 1;
        Ok(tree)
    }

    fn all(&mut self, nodes: &[&Node]) -> Result<Vec<Tree>> {
        nodes.iter().map(|node| self.build(node)).collect()
    }

    fn pair(&mut self, left: &Node, right: &Node) -> Result<Box<[Tree; 2]>> {
        Ok([self.build(left)?, self.build(right)?].into())
    }

    fn node(&mut self, node: &Node) -> Result<Tree> {
        Ok(match node {
            Node::Null => Tree::Null,
            Node::Bool(value) => Tree::Bool(*value),
            Node::Number(number) => Tree::Number(*number),
            Node::String(text) => Tree::Text((*text).into()),
            Node::TemplateString(parts) => Tree::Template(self.all(parts)?),
            Node::Array(items) => Tree::List(self.all(items)?),
            Node::Object(fields) => {
                let field = |(name, value): &(&Node, &Node)| Ok((self.build(name)?, self.build(value)?));
                Tree::Object(fields.iter().map(field).collect::<Result<_>>()?)
            }
            Node::Root => Tree::Name("payload".into()),
            Node::Pointer | Node::Identifier("#") => {
                Tree::Item(self.loops.len().checked_sub(1).ok_or("# is the item of a loop, such as map()")?, "#".into())
            }
            Node::Identifier(name) => match self.loops.iter().rposition(|item| item.as_deref() == Some(name)) {
                Some(level) => Tree::Item(level, (*name).into()),
                None => {
                    self.analysis.required.push((*name).into());
                    Tree::Name((*name).into())
                }
            },
            Node::Parenthesized(inner) => self.build(inner)?,
            Node::Member { node, property } => Tree::Member(self.pair(node, property)?),
            Node::Slice { node, from, to } => {
                let whole = self.build(node)?.into();
                let mut end = |end: &Option<&Node>| end.map(|end| self.build(end).map(Box::new)).transpose();
                Tree::Slice(whole, [end(from)?, end(to)?])
            }
            Node::Conditional { condition, on_true, on_false } => {
                Tree::Conditional([self.build(condition)?, self.build(on_true)?, self.build(on_false)?].into())
            }
            Node::Unary { node, operator } => match operator {
                Operator::Logical(_) => Tree::Not(self.build(node)?.into()),
                Operator::Arithmetic(ArithmeticOperator::Subtract) => Tree::Negate(self.build(node)?.into()),
                _ => Tree::Negate(Tree::Negate(self.build(node)?.into()).into()),
            },
            Node::Binary { left, operator, right } => self.binary(left, *operator, right)?,
            Node::FunctionCall {
                kind: FunctionKind::Closure(kind),
                arguments: [list, Node::Closure { body, alias }],
            } => {
                let list = self.build(list)?;
                self.analysis.has_loop = true;
                self.loops.push(alias.map(Into::into));
                let body = self.build(body)?;
                self.loops.pop();
                Tree::Loop(*kind, [list, body].into())
            }
            Node::FunctionCall { kind, arguments } => {
                self.analysis.reads_clock |= arguments.is_empty();
                if let (FunctionKind::Internal(InternalFunction::Number), [Node::Identifier(name)]) = (kind, arguments)
                {
                    self.analysis.numbers.push((*name).into());
                }
                self.call(find(&kind.to_string(), FUNCTIONS)?, arguments)?
            }
            Node::MethodCall { kind: MethodKind::DateMethod(name), this, arguments } => {
                let method = find(&name.to_string(), METHODS)?;
                let date = match this {
                    // Here text that is no date is an answer, and not an error.
                    Node::FunctionCall {
                        kind: FunctionKind::Internal(InternalFunction::Date),
                        arguments: [text, ..],
                    } if method.name() == "isValid" => text,
                    _ => this,
                };
                self.call(method, &[&[*date], *arguments].concat())?
            }
            Node::Interval { .. } => return Err("a range is for `in`, and cannot be looped over or kept".into()),
            Node::Assignments { .. } => return Err("= would assign; compare with ==".into()),
            Node::Closure { .. } | Node::Error { .. } => return Err("not an expression".into()),
        })
    }

    fn binary(&mut self, left: &Node, operator: Operator, right: &Node) -> Result<Tree> {
        use {ComparisonOperator::*, std::cmp::Ordering};
        let not = |tree| Tree::Not(Box::new(tree));
        Ok(match operator {
            Operator::Arithmetic(_) if ends_in_default(left) => {
                return Err("a default that is followed by a sum needs brackets: \
                    write `a ?? (b * c)`, or `(a ?? b) * c`"
                    .into());
            }
            Operator::Arithmetic(ArithmeticOperator::Power) if matches!(left, Node::Unary { .. }) => {
                return Err("a sign before a power needs brackets: write `-(a ^ b)`, or `(-a) ^ b`".into());
            }
            Operator::Arithmetic(operator) => Tree::Arithmetic(operator, self.pair(left, right)?),
            Operator::Logical(LogicalOperator::And) => Tree::And(self.pair(left, right)?),
            Operator::Logical(LogicalOperator::Or) => Tree::Or(self.pair(left, right)?),
            Operator::Logical(LogicalOperator::NullishCoalescing) => {
                let parts = self.pair(left, right)?;
                let required = &mut self.analysis.required;
                if let Some(at) = required.iter().position(|name| Some(name) == parts[0].first_name()) {
                    required.remove(at);
                }
                Tree::Default(parts)
            }
            Operator::Comparison(Equal) => Tree::Equal(self.pair(left, right)?),
            Operator::Comparison(NotEqual) => not(Tree::Equal(self.pair(left, right)?)),
            Operator::Comparison(LessThan) => Tree::Order(Ordering::is_lt, self.pair(left, right)?),
            Operator::Comparison(LessThanOrEqual) => Tree::Order(Ordering::is_le, self.pair(left, right)?),
            Operator::Comparison(GreaterThan) => Tree::Order(Ordering::is_gt, self.pair(left, right)?),
            Operator::Comparison(GreaterThanOrEqual) => Tree::Order(Ordering::is_ge, self.pair(left, right)?),
            Operator::Comparison(In) => self.membership(left, right)?,
            Operator::Comparison(NotIn) => not(self.membership(left, right)?),
            _ => return Err("not an expression".into()),
        })
    }

    fn membership(&mut self, value: &Node, within: &Node) -> Result<Tree> {
        let Node::Interval { left, right, left_bracket, right_bracket } = within else {
            return Ok(Tree::In(self.pair(value, within)?));
        };
        let included = [*left_bracket == Bracket::LeftSquareBracket, *right_bracket == Bracket::RightSquareBracket];
        Ok(Tree::InRange([self.build(value)?, self.build(left)?, self.build(right)?].into(), included))
    }

    fn call(&mut self, function: &'static Function, arguments: &[&Node]) -> Result<Tree> {
        if !(function.required..=function.parameters.len()).contains(&arguments.len()) {
            return Err(format!("it is written {}", function.usage).into());
        }
        let mut arguments = self.all(arguments)?;
        for (argument, parameter) in arguments.iter_mut().zip(function.parameters) {
            self.check(argument, *parameter).map_err(|why| format!("{}: {why}", function.usage))?;
        }
        Ok(Tree::Call(function, arguments))
    }

    /// An argument that is written out can be tried now.
    fn check(&mut self, argument: &mut Tree, parameter: Parameter) -> Result<()> {
        self.analysis.counts_working_days |= parameter == Parameter::Calendar;
        match (parameter, &*argument) {
            (Parameter::Date, Tree::Number(_)) => return Err(functions::NUMBER_AS_DATE.into()),
            (Parameter::Date, Tree::Text(text)) => _ = Date::parse(text, Zone::UTC)?,
            (Parameter::Unit, Tree::Text(text)) => _ = text.parse::<TimeUnit>()?,
            (Parameter::Zone, Tree::Text(text)) => _ = functions::zone(text)?,
            (Parameter::Format, Tree::Text(text)) => _ = Date::of_time(Time(0), Zone::UTC)?.format(text)?,
            (Parameter::Calendar, Tree::Text(name)) => _ = self.analysis.calendars.insert(name.clone()),
            (Parameter::Pattern, Tree::Text(text)) => *argument = Tree::Pattern(functions::pattern(text)?),
            _ => {}
        }
        Ok(())
    }
}

impl Tree {
    fn path(&self) -> Option<Vec<String>> {
        match self {
            Self::Name(name) => Some(vec![name.clone()]),
            Self::Member(parts) if let [of, Self::Text(field)] = &**parts => {
                Some([of.path()?, vec![field.clone()]].concat())
            }
            _ => None,
        }
    }

    /// The name that a `??` after it allows to be absent.
    fn first_name(&self) -> Option<&String> {
        match self {
            Self::Name(name) => Some(name),
            Self::Member(parts) => parts[0].first_name(),
            Self::Default(parts) => parts[1].first_name(),
            _ => None,
        }
    }

    /// As an error names it.
    pub fn spelt(&self) -> String {
        match self {
            Self::Name(name) | Self::Item(_, name) => name.clone(),
            Self::Member(parts) => match &**parts {
                [of, Self::Text(field)] if field.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') => {
                    format!("{}.{field}", of.spelt())
                }
                [of, which] => format!("{}[{}]", of.spelt(), which.spelt()),
            },
            Self::Text(text) => format!("'{text}'"),
            Self::Number(number) => number.to_string(),
            Self::Call(function, _) => format!("{}(…)", function.name()),
            _ => "(…)".into(),
        }
    }
}

/// The parser binds `??` tighter than any sum, and other languages bind it looser.
fn ends_in_default(node: &Node) -> bool {
    let last = std::iter::successors(Some(node), |node| match node {
        Node::Binary { right: last, .. } | Node::Unary { node: last, .. } => Some(*last),
        _ => None,
    });
    let default = Operator::Logical(LogicalOperator::NullishCoalescing);
    last.take(MAX_DEPTH).any(|node| matches!(node, Node::Binary { operator, .. } if *operator == default))
}

fn find(name: &str, among: &'static [Function]) -> Result<&'static Function> {
    among.iter().find(|function| function.name() == name).ok_or_else(|| {
        let near = nearest(name, among.iter().map(Function::name));
        let advice = near.map_or("docs/expressions.md lists them".into(), |near| format!("did you mean {near}()?"));
        format!("there is no function {name}(); {advice}").into()
    })
}

/// Before the parser, whose own error would suggest nothing.
fn require_known_calls(tokens: &[Token]) -> Result<()> {
    for (at, pair) in tokens.windows(2).enumerate() {
        let is_call =
            pair[0].kind == TokenKind::Literal && pair[1].kind == TokenKind::Bracket(Bracket::LeftParenthesis);
        let is_method = at > 0 && tokens[at - 1].kind == TokenKind::Operator(Operator::Dot);
        if is_call && (is_method || pair[0].value.parse::<ClosureFunction>().is_err()) {
            find(pair[0].value, if is_method { METHODS } else { FUNCTIONS })?;
        }
    }
    Ok(())
}

fn require_shallow(tokens: &[Token]) -> Result<()> {
    use Bracket::*;
    let has_range = tokens.iter().any(|token| token.kind == TokenKind::Operator(Operator::Range));
    let may_nest = |token: &&Token| match token.kind {
        TokenKind::Operator(operator) => operator != Operator::Comma,
        kind => kind == TokenKind::Bracket(LeftSquareBracket),
    };
    if tokens.iter().filter(may_nest).count() > MAX_OPERATORS {
        return Err(format!("it has over {MAX_OPERATORS} operators").into());
    }
    let mut depth = 0_usize;
    for token in tokens {
        match token.kind {
            TokenKind::Bracket(LeftParenthesis | LeftSquareBracket | LeftCurlyBracket) => depth += 1,
            TokenKind::Bracket(_) => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > if has_range { MAX_DEPTH_WITH_RANGE } else { MAX_DEPTH } {
            return Err("it is nested too deeply".into());
        }
    }
    Ok(())
}
