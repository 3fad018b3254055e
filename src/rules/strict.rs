//! Compiling with zen-expression, and turning what it lets pass in silence into errors.

use std::{collections::BTreeSet, sync::Arc};

use bumpalo::Bump;
use zen_expression::{
    compiler::{Compiler, Jump, Opcode},
    functions::{DateMethod, FunctionKind, InternalFunction, MethodKind},
    lexer::{ArithmeticOperator, ComparisonOperator, Lexer, Operator},
    parser::{Node, Parser},
};

/// Text that starts so is what a guard has ended the evaluation with.
pub const REFUSAL: &str = "\0refused: ";
/// The name under which a scope keeps its time zone.
pub const ZONE: &str = "\0zone";
/// Reading this name is compiled into a jump to the end.
const END: &str = "\0end";

const MOST_DEPTH: usize = 100;
/// A guard repeats its operands, so guards may not nest as deeply.
const GUARD_DEPTH: usize = 12;

// In a guard, A and B are the operands and C is the guarded node. `NO + text + END` refuses.
const COMPARABLE: &str = "A == null or B == null or type(A) + type(B) in
    ['numbernumber', 'stringstring', 'boolbool', 'datedate', 'datestring', 'stringdate']
    ? C : NO + 'cannot compare ' + type(A) + ' with ' + type(B) + END";
const NOT_ZERO: &str = "A == 0 ? NO + 'division by zero' + END : A";
const PRESENT: &str = "A == null ? NO + 'a value is missing' + END : A";
const A_DATE: &str = "A.isValid() ? A : NO + 'a value is not a date' + END";

pub struct Program {
    pub code: Arc<[Opcode]>,
    /// Each name that it reads, with the fields that follow it.
    pub paths: BTreeSet<Vec<String>>,
    /// The first of each path.
    pub names: Vec<String>,
    /// It reads the clock or draws a number.
    pub varies: bool,
}

pub fn compile(text: &str) -> Result<Program, String> {
    let arena = Bump::new();
    let mut guards = Guards { arena: &arena, paths: BTreeSet::new(), aliases: Vec::new(), varies: false };
    let root = guards.guard(parse(&arena, text)?, 0)?;
    let mut compiler = Compiler::new();
    let code = compiler.compile(root).map_err(|error| error.to_string())?;
    let ending = |step: &Opcode| match step {
        Opcode::FetchEnv(name) if &**name == END => Opcode::Jump(Jump::Forward, u32::MAX / 2),
        other => other.clone(),
    };
    let names: BTreeSet<_> = guards.paths.iter().map(|path| path[0].clone()).collect();
    Ok(Program {
        code: code.iter().map(ending).collect(),
        names: Vec::from_iter(names),
        paths: guards.paths,
        varies: guards.varies,
    })
}

type Tree<'a> = &'a Node<'a>;

fn parse<'a>(arena: &'a Bump, text: &'a str) -> Result<Tree<'a>, String> {
    let tokens = Lexer::new().tokenize(arena, text).map_err(|error| error.to_string())?;
    let parsed = Parser::try_new(&tokens, arena).map_err(|error| error.to_string())?.standard().parse();
    parsed.error().map(|()| parsed.root).map_err(|error| error.to_string())
}

struct Guards<'a> {
    arena: &'a Bump,
    paths: BTreeSet<Vec<String>>,
    aliases: Vec<&'a str>,
    varies: bool,
}

impl<'a> Guards<'a> {
    fn guard(&mut self, node: Tree<'a>, depth: usize) -> Result<Tree<'a>, String> {
        use {ArithmeticOperator::*, ComparisonOperator::*};
        if depth > MOST_DEPTH {
            return Err("it is nested too deeply".into());
        }
        if let Some(path) = path(node).filter(|path| !self.aliases.contains(&path[0].as_str())) {
            self.paths.insert(path.clone());
            // A record that follows another has that one's payload inside its own.
            if path[0] == "payload" && path.len() > 1 {
                let member = |node, field: &String| {
                    &*self.arena.alloc(Node::Member {
                        node,
                        property: self.arena.alloc(Node::String(self.arena.alloc_str(field))),
                    })
                };
                let earlier = path.iter().fold(&*self.arena.alloc(Node::Identifier("payload")), member);
                return self.quote("A ?? B", &[node, earlier]);
            }
        }
        let (arena, is_guarded) = (self.arena, repeats_operands(node));
        let depth = depth + if is_guarded { GUARD_DEPTH } else { 1 };
        match node {
            Node::Assignments { .. } => return Err("= would assign; compare with ==".into()),
            Node::Root => return self.guard(arena.alloc(Node::Identifier("payload")), depth),
            Node::Closure { alias, .. } => self.aliases.extend(alias),
            Node::FunctionCall { kind: FunctionKind::Closure(_), arguments: [Node::Interval { .. }, ..] } => {
                return Err("a range is for `in`, and cannot be looped over".into());
            }
            Node::MethodCall {
                kind: MethodKind::DateMethod(DateMethod::IsValid),
                this: Node::FunctionCall { .. },
                ..
            } => {
                return Ok(node);
            }
            _ => {}
        }
        Ok(match *map(arena, node, &mut |child| self.guard(child, depth))? {
            ref node @ Node::Binary { left, operator: Operator::Comparison(Equal | NotEqual), right }
            | ref node @ Node::Binary {
                left,
                operator: Operator::Comparison(In | NotIn),
                right: &Node::Array(&[right, ..]),
            } => self.quote(COMPARABLE, &[left, right, arena.alloc(node.clone())])?,
            Node::Binary { left, operator: operator @ Operator::Arithmetic(Divide | Modulus), right } => {
                arena.alloc(Node::Binary { left, operator, right: self.quote(NOT_ZERO, &[right])? })
            }
            Node::TemplateString(parts) => {
                let parts: Result<Vec<_>, _> = parts.iter().map(|part| self.quote(PRESENT, &[part])).collect();
                arena.alloc(Node::TemplateString(arena.alloc_slice_copy(&parts?)))
            }
            ref node @ Node::FunctionCall { kind: FunctionKind::Internal(function), arguments } => {
                self.call(arena.alloc(node.clone()), function, arguments)?
            }
            ref other => arena.alloc(other.clone()),
        })
    }

    fn call(&mut self, call: Tree<'a>, function: InternalFunction, arguments: &[Tree<'a>]) -> Result<Tree<'a>, String> {
        self.varies |= matches!((function, arguments), (InternalFunction::Rand, _) | (InternalFunction::Date, []));
        match (function, arguments) {
            (InternalFunction::Date, []) => self.quote("d(ZONE)", &[]),
            (InternalFunction::Date, [_]) => self.quote(A_DATE, &[self.quote("d(A, ZONE)", arguments)?]),
            (InternalFunction::Date, _) => self.quote(A_DATE, &[call]),
            (InternalFunction::String, [_]) => self.quote("string(A)", &[self.quote(PRESENT, arguments)?]),
            _ => Ok(call),
        }
    }

    fn quote(&self, guard: &'static str, operands: &[Tree<'a>]) -> Result<Tree<'a>, String> {
        fn fill<'a>(arena: &'a Bump, node: Tree<'a>, operands: &[Tree<'a>]) -> Result<Tree<'a>, String> {
            Ok(match node {
                Node::Identifier("NO") => arena.alloc(Node::String(REFUSAL)),
                Node::Identifier("END") => arena.alloc(Node::Identifier(END)),
                Node::Identifier("ZONE") => arena.alloc(Node::Identifier(ZONE)),
                Node::Identifier(letter) => operands["ABC".find(letter).unwrap_or(0)],
                _ => map(arena, node, &mut |child| fill(arena, child, operands))?,
            })
        }
        fill(self.arena, parse(self.arena, guard)?, operands)
    }
}

fn repeats_operands(node: &Node) -> bool {
    use {ArithmeticOperator::*, ComparisonOperator::*};
    matches!(
        node,
        Node::Binary {
            operator: Operator::Comparison(Equal | NotEqual | In | NotIn) | Operator::Arithmetic(Divide | Modulus),
            ..
        } | Node::FunctionCall { kind: FunctionKind::Internal(InternalFunction::Date | InternalFunction::String), .. }
            | Node::TemplateString(_)
    )
}

fn path(node: &Node) -> Option<Vec<String>> {
    match node {
        Node::Identifier(name) => Some(vec![(*name).into()]),
        Node::Member { node, property: Node::String(field) } => Some([path(node)?, vec![(*field).into()]].concat()),
        _ => None,
    }
}

/// The node, with `change` applied to each of its children.
fn map<'a>(
    arena: &'a Bump,
    node: Tree<'a>,
    change: &mut dyn FnMut(Tree<'a>) -> Result<Tree<'a>, String>,
) -> Result<Tree<'a>, String> {
    let mut node = node.clone();
    let children = match &mut node {
        Node::Closure { body: only, .. } | Node::Parenthesized(only) | Node::Unary { node: only, .. } => vec![only],
        Node::MethodCall { this, .. } => vec![this],
        Node::Member { node: left, property: right }
        | Node::Interval { left, right, .. }
        | Node::Binary { left, right, .. } => vec![left, right],
        Node::Conditional { condition, on_true, on_false } => vec![condition, on_true, on_false],
        Node::Slice { node, from, to } => [node].into_iter().chain(from).chain(to).collect(),
        _ => Vec::new(),
    };
    for child in children {
        *child = change(child)?;
    }
    match &mut node {
        Node::TemplateString(list)
        | Node::Array(list)
        | Node::FunctionCall { arguments: list, .. }
        | Node::MethodCall { arguments: list, .. } => {
            *list = arena.alloc_slice_copy(&list.iter().map(|child| change(child)).collect::<Result<Vec<_>, _>>()?);
        }
        Node::Object(fields) => {
            let changed = fields.iter().map(|(name, value)| Ok((change(name)?, change(value)?)));
            *fields = arena.alloc_slice_copy(&changed.collect::<Result<Vec<_>, String>>()?);
        }
        _ => {}
    }
    Ok(arena.alloc(node))
}
