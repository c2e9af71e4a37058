tags: [self_contained]
