//! A decision table's cell that lists alternatives, such as `GB | IE`. Visa's tables and flows' share it.

/// In lower case, as must be the text that they are tried on. A blank cell or `any` has none.
#[derive(Clone, Debug)]
pub struct Choices(Vec<String>);

impl Choices {
    pub fn read(cell: &str) -> Self {
        let cell = cell.to_lowercase();
        let choices = cell.split('|').map(str::trim).filter(|choice| !choice.is_empty() && *choice != "any");
        Self(choices.map(Into::into).collect())
    }

    /// Each as it is, even the word `any`.
    pub fn exactly(choices: Vec<String>) -> Self {
        Self(choices)
    }

    pub fn all(&self) -> &[String] {
        &self.0
    }

    pub fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is(&self, word: &str) -> bool {
        self.0.iter().any(|choice| choice == word)
    }

    /// A choice that ends in `*` stands for every name that starts so.
    pub fn names(&self, name: &str) -> bool {
        let names = |choice: &String| choice.strip_suffix('*').map_or(choice == name, |start| name.starts_with(start));
        self.is_any() || self.0.iter().any(names)
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.0.iter().any(|choice| text.contains(choice))
    }
}
