OPTIMISE = -O2 -ftree-vectorize
CFLAGS = $(OPTIMISE) -falign-functions=64 -falign-loops=64 -DNDEBUG
OBJECTS = layer.o npz.o main.o

infer: $(OBJECTS)
	$(CC) $(CFLAGS) -o $@ $(OBJECTS) -lm

layer.o: third_party/activations.h
