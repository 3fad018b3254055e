//! The page of one case, dispute, record or approval.

use super::*;

impl Query for Subject {
    fn info(&self) -> QueryInfo {
        QueryInfo::new(self.kind())
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            Ok(vec![match *self {
                Self::Case(id) => Item::Case(service.case(id).await?),
                Self::Record(id) => Item::RecordDetail(service.record(id).await?),
                Self::Dispute(key) => Item::DisputeDetail(service.dispute(key).await?),
                Self::Approval(id) => Item::Approval(service.approval(id).await?),
            }])
        })
    }
}
