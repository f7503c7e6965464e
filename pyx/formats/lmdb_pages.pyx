"""The nodes in one page of an LMDB. Nothing outside the page is read, whatever it holds.

A page has a header, then a 16-bit offset per node. A node has eight bytes of fields, then its key,
then in a leaf its value. Both functions take the size of the header, the number of nodes and what
the offsets count from, and return None for a damaged page.
"""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef struct Fields:
    uint32_t size  # Of the value; in a branch, the low bits of the child's page number.
    uint16_t flags  # In a branch, the high bits.
    uint16_t key_size

cdef enum:
    BIG_VALUE = 1  # In place of its value, the node holds the number of an overflow page.
    NAMED_DATABASE = 2  # It holds the root of another tree.


def branch_nodes(bytes page not None, int header_size, int count, int origin):
    """The keys, and the page numbers of the children."""
    cdef Fields node
    cdef int64_t key, index
    keys, children = [], []
    for index in range(count):
        key = _read_node(page, header_size + 2 * index, origin, &node)
        if key < 0:
            return None
        keys.append(page[key : key + node.key_size])
        children.append(node.size | <uint64_t>node.flags << 32)
    return (keys, children) if keys else None


def leaf_nodes(bytes page not None, int header_size, int count, int origin, bint pads_keys):
    """A dict from each key to its value, or to the (page, size) of a value that lies elsewhere.

    The name of a database within this one has None.
    """
    cdef const char *content = page
    cdef Fields node
    cdef int64_t key, value, index
    cdef uint64_t elsewhere = 0
    records = {}
    for index in range(count):
        key = _read_node(page, header_size + 2 * index, origin, &node)
        if key < 0:
            return None
        value = key + node.key_size + (node.key_size % 2 if pads_keys else 0)
        if node.flags & NAMED_DATABASE:
            records[content[key : key + node.key_size]] = None
        elif node.flags & BIG_VALUE and _copy(page, value, &elsewhere, sizeof(elsewhere)):
            records[content[key : key + node.key_size]] = (elsewhere, node.size)
        elif not node.flags & BIG_VALUE and value + node.size <= len(page):
            records[content[key : key + node.key_size]] = content[value : value + node.size]
    return records if 0 < len(records) == count else None


cdef int64_t _read_node(bytes page, int64_t slot, int64_t origin, Fields *node):
    """Where the key starts, or -1 if fields and key are not all within the page."""
    cdef uint16_t offset = 0
    if not (
        _copy(page, slot, &offset, sizeof(offset))
        and _copy(page, origin + offset, node, sizeof(Fields))
    ):
        return -1
    cdef int64_t key = origin + offset + <int64_t>sizeof(Fields)
    return key if key + node.key_size <= len(page) else -1


cdef bint _copy(bytes page, int64_t start, void *target, int64_t size):
    if start < 0 or start + size > len(page):
        return False
    memcpy(target, <const char *>page + start, size)
    return True
