//! One copy of each distinct ACL. Files hold ACLs in full, so nothing outside depends on this.

use std::collections::BTreeMap;
use std::sync::Arc;

use treering_format::tree::Acl;

/// An ACL behind one thin pointer. The open ACL needs none.
#[derive(Clone, Default)]
pub(crate) struct SharedAcl(Option<Arc<Box<[u8]>>>);

impl SharedAcl {
    #[inline]
    pub fn new(acl: Acl<'_>) -> Self {
        Self((!acl.is_open()).then(|| Arc::new(acl.as_bytes().into())))
    }

    #[inline]
    pub fn get(&self) -> Acl<'_> {
        Acl::from_stored(self.0.as_deref().map_or(&[], |bytes| bytes))
    }
}

/// The ACLs in use, each with the number of nodes that have it.
#[derive(Default)]
pub(crate) struct Acls(BTreeMap<Box<[u8]>, (SharedAcl, usize)>);

impl Acls {
    #[inline]
    pub fn acquire(&mut self, acl: Acl<'_>) -> SharedAcl {
        if acl.is_open() {
            return SharedAcl::default();
        }
        let (shared, users) = match self.0.get_mut(acl.as_bytes()) {
            Some(known) => known,
            None => self.0.entry(acl.as_bytes().into()).or_insert((SharedAcl::new(acl), 0)),
        };
        *users += 1;
        shared.clone()
    }

    #[inline]
    pub fn release(&mut self, acl: Acl<'_>) {
        if !acl.is_open()
            && let Some((_, users)) = self.0.get_mut(acl.as_bytes())
        {
            *users -= 1;
            if *users == 0 {
                self.0.remove(acl.as_bytes());
            }
        }
    }
}
