//! What a kind of row and its query must give.

use std::{any::Any, fmt::Debug, sync::Arc, time::Duration};

use futures_util::TryFutureExt;
use serde_json::Value;

use super::*;
use crate::store::Sql;

/// How many rows the console is given of a list that it cannot page through.
pub const FIRST_ROWS: usize = 500;

pub trait RowKind {
    /// The text that an operator would paste into a command or a ticket.
    fn name(&self) -> String;

    /// Its details.
    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock);

    /// Its columns. What fills a page by itself has none.
    fn cells(&self, _: ListStyle, _: ScreenClock) -> Vec<GridCell> {
        Vec::new()
    }

    fn id(&self) -> RowId {
        self.subject().map_or_else(|| RowId::Name(self.name()), RowId::Subject)
    }

    /// The heading of its details.
    fn title(&self) -> String {
        self.name()
    }

    /// The case, dispute, record or approval that it is, or stands for.
    fn subject(&self) -> Option<Subject> {
        None
    }

    /// The query for what a list's row leaves out.
    fn more(&self) -> Option<Listing> {
        self.subject().map(Listing::from)
    }

    /// Where `Enter` leads, and a word for it.
    fn link(&self) -> Option<(&'static str, RowLink)> {
        Some(("open", RowLink::Page(self.more()?)))
    }

    /// Where else `Enter` can lead from its details, apart from the ids that they name.
    fn further_links(&self) -> Vec<(String, RowLink)> {
        Vec::new()
    }

    /// The part of the configuration that it is, or belongs to.
    fn part(&self) -> Option<PartName> {
        None
    }

    /// What the list under its own shows while it is selected, and a name for that.
    fn narrowing(&self) -> Option<(String, Listing)> {
        None
    }

    /// It has nothing to say, so the first screen gives it only the room that nothing else needs.
    fn is_quiet(&self, _: ScreenClock) -> bool {
        false
    }

    /// Of a page: the rows on it that a key might act on, the most likely first.
    fn parts(&self) -> Vec<Item> {
        Vec::new()
    }

    /// Of a page: the rows that an export of it has.
    fn exported(&self) -> Option<Vec<Value>> {
        None
    }
}

/// What the cursor, the marks and paging hold on to while rows come and go.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowId {
    Subject(Subject),
    Number(i64),
    Name(String),
}

/// How a list shows its rows.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ListStyle {
    #[default]
    Full,
    /// Cases of one kind, with that kind's own columns.
    OneKind,
    /// Cases of one type of a user's, with that type's `columns`.
    OneType,
    /// A drawing, whose rows keep their order.
    Drawing,
    /// Batch Job cases, a few lines each.
    Trackers,
    /// A sentence each.
    Alerts,
}

#[derive(Clone)]
pub enum RowLink {
    /// The view that has this list, and perhaps a row of it.
    Row(Listing, Option<RowId>),
    Lists(Vec<ListLink>),
    Page(Listing),
}

#[derive(Clone)]
pub struct ListLink {
    pub title: String,
    pub listing: Listing,
    /// What it says when it has no rows.
    pub empty: &'static str,
    /// The text that it starts out filtered by.
    pub filter: String,
}

impl ListLink {
    pub fn new(title: impl Into<String>, query: impl Query, empty: &'static str) -> Self {
        Self { title: title.into(), listing: query.into(), empty, filter: String::new() }
    }
}

impl RowLink {
    pub fn list(title: impl Into<String>, query: impl Query, empty: &'static str) -> Self {
        Self::Lists(vec![ListLink::new(title, query, empty)])
    }

    pub fn page(query: impl Query) -> Self {
        Self::Page(query.into())
    }
}

pub type Fetching<'a, T = Vec<Item>> = BoxFuture<'a, Result<T>>;

/// Takes a list's rows, some at a time.
pub type ItemSink<'a> = dyn FnMut(&[Item]) -> Result<()> + Send + 'a;

/// A list of rows, or the one row that fills a page.
pub trait Query: Any + Debug + DynEq + Send + Sync {
    fn info(&self) -> QueryInfo;

    /// Only a paged list heeds `after` and `order`. Any may give more than `limit`, and the caller cuts it.
    fn fetch<'a>(&'a self, service: &'a Service, paging: Paging<RowId>) -> Fetching<'a>;

    fn count<'a>(&'a self, service: &'a Service) -> Fetching<'a, i64> {
        Box::pin(self.fetch(service, Paging::all()).map_ok(|rows| rows.len() as i64))
    }

    /// For a list that is not paged and may be too long to hold: gives the sink its first so many rows.
    fn stream<'a>(&'a self, _: &'a Service, _: usize, _: &'a mut ItemSink<'_>) -> Option<Fetching<'a, ()>> {
        None
    }

    /// Of a paged list: the rows that hold a text.
    fn containing(&self, _: &str) -> Option<Listing> {
        None
    }

    /// Of a paged list that has several orders: itself in the next.
    fn sorted_by_next(&self) -> Option<Listing> {
        None
    }

    /// The named parts of a list, or the other periods of a page, for this session.
    fn scopes(&self, _: ScreenClock, _: &Session) -> Vec<(String, Listing)> {
        Vec::new()
    }

    /// Given the first row's fields. A dot leads into an object.
    fn csv_columns(&self, fields: Vec<String>, _: &Service) -> Vec<String> {
        fields
    }
}

#[derive(Default)]
pub struct QueryInfo {
    /// Its rows, in "No records to show" and in the name of an export.
    pub noun: &'static str,
    /// Of a page, unless its row gives that.
    pub title: Option<String>,
    pub length: ListLength,
    pub order: Direction,
    /// The column that a paged list is in the order of, if not its first.
    pub sorted_by: Option<&'static str>,
    pub shape: ListStyle,
    /// Its cost grows with the data, so the console asks again seldom.
    pub is_heavy: bool,
    /// It leads straight on if it has one row.
    pub is_a_way_in: bool,
    /// It stays at what is newest until the operator moves away: a page at its end, and a list at its top.
    pub follows: bool,
    /// The row that the cursor starts on.
    pub start: Option<RowId>,
}

impl QueryInfo {
    pub fn new(noun: &'static str) -> Self {
        Self { noun, ..Self::default() }
    }
}

/// How much of a list the console holds.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ListLength {
    /// All of it.
    #[default]
    Short,
    /// So many, and no count of the rest.
    Latest(usize),
    /// The first [`FIRST_ROWS`], and a count of all.
    Capped,
    /// A window that moves with the cursor.
    Paged,
}

/// A short list that has no filter.
#[derive(Debug)]
pub struct ShortList {
    pub noun: &'static str,
    pub fetch: fn(&Service) -> Fetching<'_>,
}

impl PartialEq for ShortList {
    fn eq(&self, other: &Self) -> bool {
        self.noun == other.noun
    }
}

impl Query for ShortList {
    fn info(&self) -> QueryInfo {
        QueryInfo::new(self.noun)
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        (self.fetch)(service)
    }
}

/// Any query, as a value that can be kept, compared and sent.
#[derive(Clone, Debug)]
pub struct Listing(Arc<dyn Query>);

impl Listing {
    pub fn get<Q: Query>(&self) -> Option<&Q> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    pub fn is(&self, query: &impl Query) -> bool {
        query.equals(&*self.0 as &dyn Any)
    }

    pub async fn rows(&self, service: &Service, paging: Paging<RowId>) -> Result<Vec<Item>> {
        let limit = paging.limit;
        let mut rows = self.fetch(service, paging).await?;
        rows.truncate(limit);
        Ok(rows)
    }
}

impl<Q: Query> From<Q> for Listing {
    fn from(query: Q) -> Self {
        Self(Arc::new(query))
    }
}

impl Deref for Listing {
    type Target = dyn Query;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl PartialEq for Listing {
    fn eq(&self, other: &Self) -> bool {
        (*self.0).equals(&*other.0 as &dyn Any)
    }
}

/// `PartialEq` for trait objects.
pub trait DynEq {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Any + PartialEq> DynEq for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

pub fn items<T>(rows: Vec<T>, item: fn(T) -> Item) -> Result<Vec<Item>> {
    Ok(rows.into_iter().map(item).collect())
}

/// Runs a `SELECT count(*)`, which may have a whole table to read.
pub fn counted_by(service: &Service, select: Sql) -> Fetching<'_, i64> {
    Box::pin(async move {
        let mut tx = service.db.read().await?;
        tx.limit_statements(Duration::from_secs(30)).await?;
        Ok(tx.one(select).await?)
    })
}
