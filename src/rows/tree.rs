//! Rows that are drawn as a tree.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Branch<T> {
    #[serde(flatten)]
    pub row: T,
    /// The lines that lead to it from its parent.
    #[serde(skip)]
    pub lines: String,
    /// Its place in the tree.
    #[serde(skip)]
    pub place: i64,
    /// What is said of the way to it.
    #[serde(skip)]
    pub label: Option<String>,
}

/// Each row comes with its depth and its label, and after its parent.
pub fn draw<T>(rows: Vec<(usize, T, Option<String>)>) -> Vec<Branch<T>> {
    // For each depth: whether a later row continues its line.
    let mut continues: Vec<bool> = Vec::new();
    let branch = |(place, (depth, row, label)): (usize, (usize, T, _))| {
        continues.resize(depth + 1, false);
        let part = |at: usize| match (at == depth, continues[at]) {
            (true, true) => "├─▶ ",
            (true, false) => "└─▶ ",
            (false, true) => "│   ",
            (false, false) => "    ",
        };
        let lines = (1..=depth).map(part).collect();
        continues[depth] = true;
        Branch { row, lines, place: place as i64, label }
    };
    let mut tree = Vec::from_iter(rows.into_iter().enumerate().rev().map(branch));
    tree.reverse();
    tree
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_goes_on_only_to_a_later_sibling() {
        let tree = draw([0, 1, 2, 1, 2, 0, 1].map(|depth| (depth, (), None)).into());
        let lines = Vec::from_iter(tree.iter().map(|branch| branch.lines.as_str()));
        assert_eq!(lines, ["", "├─▶ ", "│   └─▶ ", "└─▶ ", "    └─▶ ", "", "└─▶ "]);
    }
}
