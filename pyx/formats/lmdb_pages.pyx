"""The nodes in one page of an LMDB. Nothing outside the page is read, whatever it holds.

A page has a header, then a 16-bit offset per node. A node has eight bytes of fields, then its key,
then in a leaf its value. The first two functions take the size of the header, the number of nodes
and what the offsets count from, and return None for a damaged page.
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
    OVERFLOW_PAGE = 4
    KIND_BITS = 0x0F
    HEADER_TAIL = 6  # The flags are this far from the end of a page's header.
    MAX_GAP = 1 << 14  # Bytes between two values that cost less to read than one more system call.

cdef uint64_t FAR_PAGE = <uint64_t>1 << 46  # Past the end of any file; its offset still fits.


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


def neighbours(list places, int page_size, int header_size):
    """Divides big values, each a (page, size), into runs that follow each other in the file.

    A run is the range of bytes that it covers, and a list of its values.
    """
    cdef uint64_t page, size, start = 0, end = 0
    cdef Py_ssize_t index, first = 0
    runs = []
    for index in range(len(places)):
        page, size = places[index]
        page = min(page, FAR_PAGE)
        if index and not end <= page * page_size <= end + MAX_GAP:
            runs.append((range(start, end), places[first:index]))
            first = index
        if index == first:
            start = page * page_size
        end = page * page_size + header_size + size
    return [*runs, (range(start, end), places[first:])] if places else []


def big_values(content, list run, int page_size, int header_size):
    """Views of a run's values in its `content`, up to the first whose page is damaged."""
    cdef const unsigned char[::1] held = content
    cdef uint64_t page, size, start, own_number = 0, first = run[0][0], length = held.shape[0]
    cdef uint16_t flags = 0
    values = []
    for page, size in run:
        start = (page - first) * page_size
        if header_size < 16 or max(start, size) > length or start + header_size + size > length:
            break
        memcpy(&own_number, &held[start], sizeof(own_number))
        memcpy(&flags, &held[start + header_size - HEADER_TAIL], sizeof(flags))
        if own_number != page or flags & KIND_BITS != OVERFLOW_PAGE:
            break
        values.append(content[start + header_size : start + header_size + size])
    return values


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
