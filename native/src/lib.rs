//! Checks Ed25519 signatures of a key that signs often, with a table of that key's multiples.
//!
//! A signature (R, s) by the key A holds if R = sB - hA, where B is the base point and h the hash of R, A and the
//! message. With the multiples of B and A at hand, that takes additions alone, and none of the usual 253 doublings.
//! All the arithmetic is curve25519-dalek's. Nothing here is secret, so nothing needs to take constant time.

use std::iter::successors;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::LazyLock;

use curve25519_dalek::constants::ED25519_BASEPOINT_POINT;
use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::traits::{Identity, IsIdentity};
use curve25519_dalek::{EdwardsPoint, Scalar};
use sha2::{Digest, Sha512};

const LARGEST_DIGIT: usize = 128;

static BASE: LazyLock<Multiples> = LazyLock::new(|| Multiples::of(ED25519_BASEPOINT_POINT));

/// For each of a scalar's 32 bytes, a row of the point times 0 to 128 in that byte's place.
struct Multiples(Vec<Row>);

type Row = [EdwardsPoint; LARGEST_DIGIT + 1];

impl Multiples {
    fn of(point: EdwardsPoint) -> Self {
        let next_row = |row: &Row| Some(row_of(row[LARGEST_DIGIT] + row[LARGEST_DIGIT]));
        Self(successors(Some(row_of(point)), next_row).take(32).collect())
    }

    /// A byte over 128 counts as itself less 256, which halves the table. No carry is left, as a scalar has 253 bits.
    fn times(&self, scalar: &Scalar) -> EdwardsPoint {
        let mut carry = false;
        // Fetching all the terms before adding any lets the cache misses overlap.
        let terms: [(EdwardsPoint, bool); 32] = std::array::from_fn(|place| {
            let digit = usize::from(scalar[place]) + usize::from(carry);
            carry = digit > LARGEST_DIGIT;
            (self.0[place][if carry { 256 - digit } else { digit }], carry)
        });
        let mut sum = EdwardsPoint::identity();
        for (term, is_negative) in &terms {
            sum = if *is_negative { sum - term } else { sum + term };
        }
        sum
    }
}

fn row_of(unit: EdwardsPoint) -> Row {
    let mut row = [EdwardsPoint::identity(); LARGEST_DIGIT + 1];
    for digit in 1..=LARGEST_DIGIT {
        row[digit] = row[digit - 1] + unit;
    }
    row
}

pub struct KeyTable {
    key: [u8; 32],
    negated: Multiples,
}

#[repr(C, packed)]
pub struct Claim<'a> {
    table: Option<&'a KeyTable>,
    message: [u8; 32],
    r: [u8; 32],
    s: [u8; 32],
}

impl Claim<'_> {
    /// None without a table, or if s is not reduced.
    fn expected_r(&self) -> Option<EdwardsPoint> {
        let (table, s) = (self.table?, Scalar::from_canonical_bytes(self.s).into_option()?);
        let hash = Sha512::new().chain_update(self.r).chain_update(table.key).chain_update(self.message).finalize();
        Some(BASE.times(&s) + table.negated.times(&Scalar::from_bytes_mod_order_wide(&hash.into())))
    }
}

/// Null unless the key is the one spelling of a point of prime order, as every honest key is.
#[no_mangle]
pub extern "C" fn table_new(key: &[u8; 32]) -> Option<Box<KeyTable>> {
    let point = CompressedEdwardsY(*key).decompress()?;
    let is_sound = point.is_torsion_free() && !point.is_identity() && point.compress().as_bytes() == key;
    is_sound.then(|| Box::new(KeyTable { key: *key, negated: Multiples::of(-point) }))
}

#[no_mangle]
pub extern "C" fn table_free(_: Box<KeyTable>) {}

/// Writes a verdict for each claim. They are checked together because encoding many points takes only one inversion.
///
/// # Safety
/// `claims` and `verdicts` must each point to `count` items, and no table may have been freed.
#[no_mangle]
pub unsafe extern "C" fn tables_accept(claims: *const Claim, verdicts: *mut bool, count: usize) {
    let (claims, verdicts) = (from_raw_parts(claims, count), from_raw_parts_mut(verdicts, count));
    let points: Vec<_> = claims.iter().map(|claim| claim.expected_r().unwrap_or_default()).collect();
    for (at, expected) in EdwardsPoint::compress_batch_alloc(&points).iter().enumerate() {
        // The identity stands in for a claim that cannot hold. libsodium refuses it as an R too, for its small order.
        verdicts[at] = expected.as_bytes() == &claims[at].r && *expected != CompressedEdwardsY::identity();
    }
}
