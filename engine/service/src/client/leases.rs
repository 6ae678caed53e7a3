//! Answers the reads of the virtual nodes that stand for leases. Writes to them are the tree's.

use treering_format::tree::{Acl, Stat};
use treering_format::wire::lease::{Address, Listed, VIEWS};
use treering_format::wire::{Code, Query, Reply};
use treering_tree::{LeaseReader, Page};

#[cold]
pub(super) fn answer(
    reply: &mut Reply<'_>,
    leases: LeaseReader<'_>,
    query: Query,
    path: &[u8],
) -> Result<(), Code> {
    let address = Address::parse(path).ok_or(Code::NoNode)?;
    let (data, stat) = match address {
        Address::Holder(name) => (leases.holder(name)?.limits.to_text().into(), Stat::default()),
        Address::Path { holder, path } => leases
            .lease(holder, path)
            .map(|lease| (Listed::Lease(lease).to_text(), lease.stat()))?,
        _ => (Vec::new(), Stat::default()),
    };
    let stat = Stat { data_length: data.len() as u32, ..stat };
    match query {
        Query::Exists => reply.stat(&stat),
        Query::Data => reply.text(&data).stat(&stat),
        Query::Acl => reply.acl(Acl::OPEN).stat(&stat),
        Query::Children => put_children(reply, leases, address).map(|_| reply)?,
        Query::ChildrenAndStat => {
            let num_children = put_children(reply, leases, address)? as u32;
            reply.stat(&Stat { num_children, ..stat })
        }
        Query::Descendants => return Err(Code::BadArguments),
    };
    Ok(())
}

/// Returns how many there are.
fn put_children(
    reply: &mut Reply<'_>,
    leases: LeaseReader<'_>,
    address: Address<'_>,
) -> Result<usize, Code> {
    let mut put = |names: Vec<&[u8]>| {
        reply.texts(names.iter().copied());
        Ok(names.len())
    };
    let (selection, after) = match address {
        Address::Root => return put(VIEWS.into()),
        Address::Holders => return put_holders(reply, leases, b""),
        Address::HoldersAfter(name) => return put_holders(reply, leases, name),
        Address::View(_) | Address::Holder(_) | Address::Path { .. } => return put(Vec::new()),
        Address::Prefix(selection) => (selection, &[][..]),
        Address::After(selection, after) => (selection, after),
    };
    let Page { leases, more_after } = leases.page(selection, after)?;
    let next = more_after.map(|last| Address::After(selection, last).to_path());
    let listed = leases.into_iter().map(Listed::Lease).chain(next.as_deref().map(Listed::More));
    let names: Vec<_> = listed.map(|listed| listed.to_text()).collect();
    put(names.iter().map(Vec::as_slice).collect())
}

fn put_holders(
    reply: &mut Reply<'_>,
    leases: LeaseReader<'_>,
    after: &[u8],
) -> Result<usize, Code> {
    let (names, has_more) = leases.holders(after)?;
    let next = names.last().filter(|_| has_more).map(|last| Address::HoldersAfter(last).to_path());
    let more = next.map(|next| Listed::More(&next).to_text());
    reply.texts(names.iter().copied().chain(more.as_deref()));
    Ok(names.len() + usize::from(has_more))
}
