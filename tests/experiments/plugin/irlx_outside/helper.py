def smooth(counts, count):
    return counts + count
