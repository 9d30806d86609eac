//! quick_cache and Moka behind bench/local.h, both with foldhash and keys of any length.

use std::ffi::{CStr, c_char};
use std::sync::Arc;

const BLOCK_SIZE: usize = 32768;
const MAX_VALUE_SIZE: usize = 1 << 20;

type Key = Box<[u8]>;
type Value = Arc<[u8]>;

pub enum Peer {
    Quick(quick_cache::sync::Cache<Key, Value>),
    Moka(moka::sync::Cache<Key, Value, foldhash::fast::RandomState>),
}

fn word(bytes: &[u8]) -> usize {
    u32::from_ne_bytes(bytes[..4].try_into().unwrap()) as usize
}

fn play(
    block: &[u8],
    scratch: &mut [u8],
    get: impl Fn(&[u8]) -> Option<Value>,
    put: impl Fn(Key, Value),
) -> usize {
    let mut misses = 0;
    let mut request = &block[4..];
    for _ in 0..word(block) {
        let (id, sizes) = (&request[..4], word(&request[4..]));
        let (key, value_size) = (&request[8..][..sizes & 255], sizes >> 8);
        if let Some(value) = get(key) {
            scratch[..value.len()].copy_from_slice(&value);
            assert!(value.len() == value_size && scratch[..4] == *id);
        } else {
            scratch[..4].copy_from_slice(id);
            put(key.into(), scratch[..value_size].into());
            misses += 1;
        }
        request = &request[8 + key.len().next_multiple_of(4)..];
    }
    misses
}

/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn local_open(name: *const c_char, capacity: usize) -> Box<Peer> {
    Box::new(if unsafe { CStr::from_ptr(name) } == c"Moka" {
        let builder = moka::sync::Cache::builder().max_capacity(capacity as u64);
        Peer::Moka(builder.build_with_hasher(Default::default()))
    } else {
        Peer::Quick(quick_cache::sync::Cache::new(capacity))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn local_play(
    peer: &Peer,
    block: &[u8; BLOCK_SIZE],
    scratch: &mut [u8; MAX_VALUE_SIZE],
) -> usize {
    match peer {
        Peer::Quick(cache) => play(block, scratch, |k| cache.get(k), |k, v| cache.insert(k, v)),
        Peer::Moka(cache) => play(block, scratch, |k| cache.get(k), |k, v| cache.insert(k, v)),
    }
}
