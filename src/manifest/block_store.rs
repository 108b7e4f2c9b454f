//! Texts, compressed in blocks. Objects of one kind repeat each other, so a dump shrinks many times.

use std::cell::RefCell;
use std::sync::Arc;

/// LZ4 looks back 64 KiB, so a block gains little by being much larger.
const BLOCK_SIZE: usize = 256 << 10;

/// A store to which texts are added, and from which each is read back by its [`Slot`].
#[derive(Clone, Default)]
pub(crate) struct BlockStore {
    compressed_blocks: Vec<Box<[u8]>>,
    /// The block that is being filled, which is not compressed yet.
    open_block: Arc<Vec<u8>>,
    /// The block that was decompressed last, since texts are mostly read in order.
    cached_block: RefCell<Option<CachedBlock>>,
}

#[derive(Clone)]
struct CachedBlock {
    number: u32,
    bytes: Arc<Vec<u8>>,
}

/// Where a text is in its [`BlockStore`].
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    block: u32,
    start: u32,
    length: u32,
}

impl BlockStore {
    /// Adds a text. The limits on input keep its length well within a `u32`.
    pub(crate) fn put(&mut self, text: &[u8]) -> Slot {
        let open_block = Arc::make_mut(&mut self.open_block);
        let slot = Slot {
            block: self.compressed_blocks.len() as u32,
            start: open_block.len() as u32,
            length: text.len() as u32,
        };
        open_block.extend_from_slice(text);
        if open_block.len() >= BLOCK_SIZE {
            let compressed = lz4_flex::compress_prepend_size(open_block);
            self.compressed_blocks.push(compressed.as_slice().into());
            open_block.clear();
            open_block.shrink_to(2 * BLOCK_SIZE);
        }
        slot
    }

    /// Calls `read` with the text in a slot.
    pub(crate) fn with<T>(&self, slot: Slot, read: impl FnOnce(&[u8]) -> T) -> T {
        read(&self.block(slot.block)[slot.start as usize..][..slot.length as usize])
    }

    fn block(&self, number: u32) -> Arc<Vec<u8>> {
        let Some(compressed) = self.compressed_blocks.get(number as usize) else {
            return self.open_block.clone();
        };
        let mut cached = self.cached_block.borrow_mut();
        cached.take_if(|block| block.number != number);
        let block = cached.get_or_insert_with(|| {
            let bytes = lz4_flex::decompress_size_prepended(compressed);
            let bytes = bytes.expect("the store compressed this block itself");
            CachedBlock { number, bytes: Arc::new(bytes) }
        });
        block.bytes.clone()
    }
}
