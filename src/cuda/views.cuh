/* Strided views that have one shape: cutting them into pieces for threads or blocks, and their elements as floats. */
#ifndef EXINT_CUDA_VIEWS_CUH
#define EXINT_CUDA_VIEWS_CUH

#include "cuda/divisor.cuh"
#include "cuda/elements.cuh"

namespace exint {

/* A part of the last two axes. */
template <int VIEWS> struct piece {
    unsigned rows, columns;
    ptrdiff_t first[VIEWS]; /* the index of its first element in each view */
};

/* Made on the host, and read by a kernel. Pieces are numbered along the last axis first. */
template <int VIEWS> class partition {
  public:
    size_t count = 1;

    /* Into pieces of at most that many rows and columns. */
    partition(int rank, const size_t *shape, const exint_cuda_view *const (&views)[VIEWS], unsigned rows,
              unsigned columns) {
        for (int i = 0; i < rank; i++) {
            size_t size = shape[rank - 1 - i], extent = i == 0 ? columns : i == 1 ? rows : 1;
            size_t pieces = divide_up(size, extent);
            axes[i] = {.pieces = divisor(pieces), .size = (unsigned)size, .extent = (unsigned)extent};
            for (int v = 0; v < VIEWS; v++) axes[i].steps[v] = views[v]->strides[rank - 1 - i] * (ptrdiff_t)extent;
            if (pieces > 1) used = i + 1;
            count *= pieces;
            elements *= size;
        }
    }

    bool is_too_large() const { return elements > EXINT_CUDA_MOST_ITEMS; }

    /* `index` is below `count`. */
    EXINT_DEVICE piece<VIEWS> operator[](unsigned index) const {
        piece<VIEWS> found = {};
        found.columns = advance(axes[0], index, found);
        found.rows = used > 1 ? advance(axes[1], index, found) : at_most(axes[1].extent, axes[1].size);
        EXINT_KEEP_ROLLED
        for (int i = 2; i < used; i++) advance(axes[i], index, found);
        return found;
    }

  private:
    struct axis {
        divisor pieces;
        unsigned size = 1, extent = 1;
        ptrdiff_t steps[VIEWS] = {};
    };
    axis axes[EXINT_MAX_RANK]; /* the last first */
    int used = 0;              /* those from here on are not cut */
    size_t elements = 1;

    /* Moves a piece to its place along one axis, and gives its extent there. */
    static EXINT_DEVICE unsigned advance(const axis &along, unsigned &index, piece<VIEWS> &found) {
        unsigned place = peel(index, along.pieces);
        EXINT_UNROLL
        for (int v = 0; v < VIEWS; v++) found.first[v] += place * along.steps[v];
        return at_most(along.extent, along.size - place * along.extent);
    }
};

/* These two test the type once for all N. */
template <int N> EXINT_DEVICE void to_reals(const exint_cuda_view &view, const uint32_t (&bits)[N], float (&reals)[N]) {
    if (view.type == EXINT_FLOAT32) {
        EXINT_UNROLL
        for (int i = 0; i < N; i++) reals[i] = exint_float_of(bits[i]);
    } else if (is_real(view.type)) {
        EXINT_UNROLL
        for (int i = 0; i < N; i++) reals[i] = real_of(view.type, bits[i]);
    } else {
        EXINT_UNROLL
        for (int i = 0; i < N; i++)
            reals[i] = exint_dequantize(code_of(view.type, bits[i]), view.scale, view.codes.zero);
    }
}

template <int N>
EXINT_DEVICE void from_reals(const exint_cuda_view &view, const float (&reals)[N], uint32_t (&bits)[N]) {
    if (view.type == EXINT_FLOAT32) {
        EXINT_UNROLL
        for (int i = 0; i < N; i++) bits[i] = exint_bits_of(reals[i]);
    } else if (is_real(view.type)) {
        EXINT_UNROLL
        for (int i = 0; i < N; i++) bits[i] = bits_of(view.type, reals[i]);
    } else {
        EXINT_UNROLL
        for (int i = 0; i < N; i++) bits[i] = (uint32_t)exint_quantize(reals[i], view.scale, view.codes);
    }
}

} // namespace exint

#endif
