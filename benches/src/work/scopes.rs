//! Ticks of 200 empty scopes. The tick's own cost, and that of keeping its tree, count with them.

/// The four works with scopes, from a contestant's `tick!(body)` and `scope!(name, body)`.
#[macro_export]
macro_rules! scope_works {
    ($tick:ident, $scope:ident) => {
        &[
            ("scope-flat-1", $crate::scope_works!(@one flat $tick $scope)),
            ("scope-deep-1", $crate::scope_works!(@one deep $tick $scope)),
            ("scope-flat-200", $crate::scope_works!(@many flat $tick $scope)),
            ("scope-deep-200", $crate::scope_works!(@many deep $tick $scope)),
        ]
    };
    (@one $shape:ident $tick:ident $scope:ident) => {
        $crate::scope_works!(@ticks $tick for _ in 0..25 {
            $crate::scope_works!(@$shape $scope "a" "a" "a" "a" "a" "a" "a" "a");
        })
    };
    (@many $shape:ident $tick:ident $scope:ident) => {
        $crate::scope_works!(@groups $shape $tick $scope
            ["a0" "a1" "a2" "a3" "a4" "a5" "a6" "a7"] ["b0" "b1" "b2" "b3" "b4" "b5" "b6" "b7"]
            ["c0" "c1" "c2" "c3" "c4" "c5" "c6" "c7"] ["d0" "d1" "d2" "d3" "d4" "d5" "d6" "d7"]
            ["e0" "e1" "e2" "e3" "e4" "e5" "e6" "e7"] ["f0" "f1" "f2" "f3" "f4" "f5" "f6" "f7"]
            ["g0" "g1" "g2" "g3" "g4" "g5" "g6" "g7"] ["h0" "h1" "h2" "h3" "h4" "h5" "h6" "h7"]
            ["i0" "i1" "i2" "i3" "i4" "i5" "i6" "i7"] ["j0" "j1" "j2" "j3" "j4" "j5" "j6" "j7"]
            ["k0" "k1" "k2" "k3" "k4" "k5" "k6" "k7"] ["l0" "l1" "l2" "l3" "l4" "l5" "l6" "l7"]
            ["m0" "m1" "m2" "m3" "m4" "m5" "m6" "m7"] ["n0" "n1" "n2" "n3" "n4" "n5" "n6" "n7"]
            ["o0" "o1" "o2" "o3" "o4" "o5" "o6" "o7"] ["p0" "p1" "p2" "p3" "p4" "p5" "p6" "p7"]
            ["q0" "q1" "q2" "q3" "q4" "q5" "q6" "q7"] ["r0" "r1" "r2" "r3" "r4" "r5" "r6" "r7"]
            ["s0" "s1" "s2" "s3" "s4" "s5" "s6" "s7"] ["t0" "t1" "t2" "t3" "t4" "t5" "t6" "t7"]
            ["u0" "u1" "u2" "u3" "u4" "u5" "u6" "u7"] ["v0" "v1" "v2" "v3" "v4" "v5" "v6" "v7"]
            ["w0" "w1" "w2" "w3" "w4" "w5" "w6" "w7"] ["x0" "x1" "x2" "x3" "x4" "x5" "x6" "x7"]
            ["y0" "y1" "y2" "y3" "y4" "y5" "y6" "y7"]
        )
    };
    (@groups $shape:ident $tick:ident $scope:ident $([$($name:literal)+])+) => {
        $crate::scope_works!(@ticks $tick { $($crate::scope_works!(@$shape $scope $($name)+);)+ })
    };
    (@ticks $tick:ident $body:expr) => {
        &|times: u64| {
            for _ in 0..times.div_ceil(200) {
                $tick!($body);
            }
            times.next_multiple_of(200)
        }
    };
    (@flat $scope:ident $($name:literal)+) => { $($scope!($name, {});)+ };
    (@deep $scope:ident) => {};
    (@deep $scope:ident $name:literal $($inner:literal)*) => {
        $scope!($name, { $crate::scope_works!(@deep $scope $($inner)*); });
    };
}
