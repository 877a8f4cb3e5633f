//! Adds blocks up by their owner, and by the types on the path from there.
//!
//! Each owner is the root of a tree. A node stands for all objects of one type that the objects of
//! its parent point at. A type that comes up again on a path counts where it first did, so that a
//! linked list is one node.

use super::marks::MOST_NODES;
use foldhash::HashMap;
use profmon_update::label::Label;
use profmon_update::{Holding, Owner, OwnerKind};
use std::cmp::Reverse;

const DEEPEST: u8 = 10;
/// An owner lists this many of its largest nodes.
const MOST_HOLDINGS: usize = 40;
const MOST_TYPES: usize = 40;
/// The nodes that are kept free for the roots of owners.
const RESERVED_NODES: usize = MOST_NODES / 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TypeId {
    /// A runtime's own number.
    Object(u32),
    /// A C++ class, by the address of its table of virtual functions.
    Class(u64),
    /// Nothing is known but the size of the block.
    Sized(u64),
}

/// The trace takes the ranks in this order, and a later one gets only what no earlier one reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Attribute,
    Local,
    LibraryAttribute,
    LibraryLocal,
    Runtime,
    Global,
    SystemGlobal,
    Stack,
    Unknown,
    /// It is not followed.
    None,
}

struct Node {
    parent: u32,
    /// The index of its owner in `Tally::owners`.
    owner: u32,
    depth: u8,
    type_id: TypeId,
    count: u64,
    bytes: u64,
}

pub struct Root {
    pub kind: OwnerKind,
    name: Label,
    place: Option<Label>,
    pub rank: Rank,
    pub node: u32,
    /// The two owners that were first seen to share it.
    pub sharers: Option<[u32; 2]>,
}

#[derive(Default)]
pub struct Tally {
    nodes: Vec<Node>,
    children: HashMap<(u32, TypeId), u32>,
    /// The latest answer of `child`. Neighbouring blocks are most often alike.
    latest: Option<(u32, TypeId, u32)>,
    owners: Vec<Root>,
    by_name: HashMap<(OwnerKind, Label, Option<Label>), u32>,
    shared: HashMap<[u32; 2], u32>,
    most_nodes: usize,
}

impl Tally {
    pub fn new(most_bytes: u64) -> Self {
        let most_nodes = (most_bytes as usize / (2 * size_of::<Node>())).min(RESERVED_NODES);
        Self { most_nodes, ..Self::default() }
    }

    /// The root node of an owner. Once there is no room, that is the first owner's.
    pub fn owner(&mut self, kind: OwnerKind, name: Label, place: Option<Label>, rank: Rank) -> u32 {
        let key = (kind, name.clone(), place.clone());
        if let Some(node) = self.by_name.get(&key) {
            return *node;
        }
        let node = self.add_root(Root { kind, name, place, rank, node: 0, sharers: None });
        if node != 0 {
            self.by_name.insert(key, node);
        }
        node
    }

    /// The root node of what the owners of these nodes both reach.
    pub fn shared(&mut self, nodes: [u32; 2]) -> u32 {
        let mut sharers = nodes.map(|node| self.nodes[node as usize].owner);
        sharers.sort_unstable();
        if let Some(node) = self.shared.get(&sharers) {
            return *node;
        }
        let (kind, rank) = (OwnerKind::Shared, self.root_of(nodes[0]).rank);
        let (name, sharers_of_it) = (Label::default(), Some(sharers));
        let node =
            self.add_root(Root { kind, name, place: None, rank, node: 0, sharers: sharers_of_it });
        if node != 0 {
            self.shared.insert(sharers, node);
        }
        node
    }

    fn add_root(&mut self, root: Root) -> u32 {
        if self.nodes.len() == MOST_NODES {
            return 0;
        }
        let (node, owner) = (self.nodes.len() as u32, self.owners.len() as u32);
        self.owners.push(Root { node, ..root });
        let type_id = TypeId::Sized(0);
        self.nodes.push(Node { parent: node, owner, depth: 0, type_id, count: 0, bytes: 0 });
        node
    }

    #[inline]
    pub fn owner_of(&self, node: u32) -> u32 {
        self.nodes[node as usize].owner
    }

    #[inline]
    pub fn root_of(&self, node: u32) -> &Root {
        &self.owners[self.owner_of(node) as usize]
    }

    pub fn is_root(&self, node: u32) -> bool {
        self.nodes[node as usize].depth == 0
    }

    /// The node that counts an object of this type at which `parent` points.
    #[inline]
    pub fn child(&mut self, parent: u32, type_id: TypeId) -> u32 {
        if let Some((_, _, node)) = self.latest.filter(|it| (it.0, it.1) == (parent, type_id)) {
            return node;
        }
        let known = self.children.get(&(parent, type_id)).copied();
        let node = known.unwrap_or_else(|| self.add_child(parent, type_id));
        self.latest = Some((parent, type_id, node));
        node
    }

    #[cold]
    fn add_child(&mut self, parent: u32, type_id: TypeId) -> u32 {
        let Node { owner, depth, .. } = self.nodes[parent as usize];
        // An object that a variable points at stays apart, so that "a dict of dicts" can be said.
        let is_top = |node: &Node| node.depth == 1 && matches!(type_id, TypeId::Object(_));
        let path = std::iter::successors(Some(parent), |it| Some(self.nodes[*it as usize].parent));
        let mut path = path.take(depth.into()).filter(|it| !is_top(&self.nodes[*it as usize]));
        let earlier = path.find(|it| self.nodes[*it as usize].type_id == type_id);
        let has_room = self.children.len() < self.most_nodes && self.nodes.len() < MOST_NODES;
        let node = match earlier {
            _ if !has_room => return earlier.unwrap_or(parent),
            Some(earlier) => earlier,
            None if depth == DEEPEST => parent,
            None => {
                self.nodes.push(Node {
                    parent,
                    owner,
                    depth: depth + 1,
                    type_id,
                    count: 0,
                    bytes: 0,
                });
                self.nodes.len() as u32 - 1
            }
        };
        self.children.insert((parent, type_id), node);
        node
    }

    #[inline]
    pub fn has_type(&self, node: u32, type_id: TypeId) -> bool {
        self.nodes[node as usize].type_id == type_id
    }

    /// The runtime's type of a node's objects. A block without a type that they point at is their buffer.
    #[inline]
    pub fn object_type(&self, node: u32) -> Option<u32> {
        if let TypeId::Object(id) = self.nodes[node as usize].type_id { Some(id) } else { None }
    }

    #[inline]
    pub fn add(&mut self, node: u32, count: u64, bytes: u64) {
        let node = &mut self.nodes[node as usize];
        (node.count, node.bytes) = (node.count + count, node.bytes + bytes);
    }

    pub fn take_back(&mut self, node: u32, count: u64, bytes: u64) {
        let node = &mut self.nodes[node as usize];
        (node.count, node.bytes) =
            (node.count.saturating_sub(count), node.bytes.saturating_sub(bytes));
    }

    /// For when it turns out that an owner's name says too much.
    pub fn doubt(&mut self, root: u32) {
        let unknown = self.owners[0].node;
        for node in self.nodes.iter_mut().filter(|it| it.depth == 1 && it.parent == root) {
            (node.parent, node.owner) = (unknown, 0);
        }
    }

    /// The largest owners, the bytes of all the others, and the largest types.
    pub fn finish(
        &self,
        most: usize,
        name: impl Fn(TypeId) -> Label,
    ) -> (Vec<Owner>, u64, Vec<Holding>) {
        let mut totals: Vec<u64> = self.nodes.iter().map(|node| node.bytes).collect();
        let mut by_type: HashMap<TypeId, (u64, u64)> = HashMap::default();
        // A node comes after its parent.
        for (index, node) in self.nodes.iter().enumerate().rev().filter(|it| it.1.depth > 0) {
            totals[node.parent as usize] += totals[index];
            let sum = by_type.entry(node.type_id).or_default();
            *sum = (sum.0 + node.count, sum.1 + node.bytes);
        }
        let bytes_of = |root: &Root| totals[root.node as usize];
        let mut roots: Vec<&Root> = self.owners.iter().filter(|it| bytes_of(it) > 0).collect();
        roots.sort_by_key(|root| Reverse(bytes_of(root)));
        let rest = roots.drain(most.min(roots.len())..).map(bytes_of).sum();
        let owners = roots.into_iter().map(|root| Owner {
            kind: root.kind,
            name: root.sharers.map_or_else(|| root.name.clone(), |it| self.name_of_shared(it)),
            place: root.place.clone(),
            stack: None,
            bytes: bytes_of(root),
            holdings: self.holdings(root.node, &totals, &name),
        });
        let mut types: Vec<_> = by_type.into_iter().collect();
        types.sort_by_key(|(_, (_, bytes))| Reverse(*bytes));
        let types = types.into_iter().take(MOST_TYPES);
        let types = types.map(|(id, (count, bytes))| holding(0, id, count, bytes, &name));
        (owners.collect(), rest, types.collect())
    }

    fn name_of_shared(&self, sharers: [u32; 2]) -> Label {
        let mut names = sharers.map(|owner| self.owners[owner as usize].name.raw());
        names.sort_unstable();
        names.join(" and ").as_str().into()
    }

    fn holdings(&self, root: u32, totals: &[u64], name: &impl Fn(TypeId) -> Label) -> Vec<Holding> {
        let owner = self.owner_of(root);
        let own = self
            .nodes
            .iter()
            .enumerate()
            .filter(|(at, it)| it.owner == owner && it.depth > 0 && totals[*at] > 0);
        // No node is larger than its parent, so each one that is kept has its parent too.
        let mut kept: Vec<(usize, &Node)> = own.collect();
        kept.sort_by_key(|(index, _)| Reverse(totals[*index]));
        kept.truncate(MOST_HOLDINGS);
        let below =
            |parent: usize| kept.iter().rev().filter(move |it| it.1.parent as usize == parent);
        let (mut waiting, mut holdings): (Vec<_>, _) = (below(root as usize).collect(), Vec::new());
        while let Some(&(index, node)) = waiting.pop() {
            holdings.push(holding(node.depth - 1, node.type_id, node.count, totals[index], name));
            waiting.extend(below(index));
        }
        holdings
    }
}

fn holding(
    depth: u8,
    id: TypeId,
    count: u64,
    bytes: u64,
    name: &impl Fn(TypeId) -> Label,
) -> Holding {
    Holding { depth, type_name: name(id), is_untyped: matches!(id, TypeId::Sized(_)), count, bytes }
}
