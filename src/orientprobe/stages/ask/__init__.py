"""The open question: by how much is this turned?"""
